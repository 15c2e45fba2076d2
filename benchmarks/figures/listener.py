"""The listener under load, and what it costs to delegate over a unix socket.

One load gives several figures: 200 conversations of 5 turns each, and a burst of 5,000 webhooks, all at once, while 100
readers follow the feed. One of those never reads.
"""

import asyncio
import json
import resource
import statistics
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from urllib.parse import urlsplit

from benchmarks.contestants import AGENTD, Contestant
from benchmarks.figures.durability import workflow
from benchmarks.figures.subagent import InstantModel
from benchmarks.measure import Figure
from benchmarks.process import Process, start
from benchmarks.stubs.model import ANSWER

CONVERSATIONS, TURNS, READERS, WEBHOOKS, SENDERS = 200, 5, 100, 5000, 100
DELEGATIONS = 200
_OVERLOAD = 1500
"""Requests held open on one webhook at once, which is more than it takes."""


@contextmanager
def daemon(*flags: str) -> Iterator[tuple[Process, dict[str, str]]]:
    with start([AGENTD.program("agentd"), *flags]) as process:
        while "proc.ready" not in process.stderr:
            process.require(process.running, "did not become ready")
            time.sleep(0.005)
        events = map(json.loads, process.stderr.splitlines())
        yield process, {each["event"]: each["url"] for each in events if "url" in each}


class Connection:
    """Just enough HTTP that the load costs little beside the daemon."""

    @classmethod
    async def to(cls, url: str) -> "Connection":
        made, place = cls(), urlsplit(url)
        made.reader, made.writer = await asyncio.open_connection(place.hostname, place.port)
        return made

    def send(self, request: str, body: object = None) -> None:
        data = b"" if body is None else json.dumps(body).encode()
        head = f"{request} HTTP/1.1\r\nhost: localhost\r\na2a-version: 1.0\r\ncontent-length: {len(data)}\r\n\r\n"
        self.writer.write(head.encode() + data)

    async def post(self, path: str, body: object) -> tuple[int, dict]:
        self.send(f"POST {path}", body)
        head = await self.reader.readuntil(b"\r\n\r\n")
        length = int(head.partition(b"content-length: ")[2].split()[0])
        return int(head.split()[1]), json.loads(await self.reader.readexactly(length))


async def _converse(url: str, name: str) -> list[float]:
    connection, took = await Connection.to(url), []
    for turn in range(TURNS):
        message = {"messageId": f"{name}-{turn}", "contextId": name, "role": "ROLE_USER", "parts": [{"text": "Go."}]}
        began, (_, answer) = time.perf_counter(), await connection.post("/message:send", {"message": message})
        took.append(time.perf_counter() - began if ANSWER in json.dumps(answer["task"].get("artifacts")) else -1)
    return took


async def _deliver(url: str, path: str, count: int) -> list[tuple[int, dict]]:
    connection = await Connection.to(url)
    return [await connection.post(path, {"n": number}) for number in range(count)]


async def _read_feed(connection: Connection) -> None:
    while await connection.reader.read(2**20):
        pass


async def _load(process: Process, url: str, hooks: str) -> dict[str, float]:
    readers = [await Connection.to(url) for _ in range(READERS)]
    for each in readers:
        each.send("GET /feed")
    readers[0].writer.transport.pause_reading()
    reading = [asyncio.create_task(_read_feed(each)) for each in readers[1:]]
    began = time.perf_counter()
    talking = asyncio.gather(*(_converse(url, f"c{number}") for number in range(CONVERSATIONS)))
    answers = await asyncio.gather(*(_deliver(hooks, "/hook", WEBHOOKS // SENDERS) for _ in range(SENDERS)))
    burst, turns = time.perf_counter() - began, [each for took in await talking for each in took]
    accepted = {answer["run"] for sent in answers for status, answer in sent if status == 202}
    process.require(min(turns) > 0 and len(accepted) == WEBHOOKS, "did not take every turn and webhook")
    operator = await Connection.to(url)
    while any((await operator.post("/command", {"op": "status"}))[1]["runs"].values()):
        await asyncio.sleep(0.1)
    _, ended = await operator.post(
        "/command", {"op": "run.list", "limit": 0, "workflow": "hook", "status": "completed"}
    )
    process.require(sorted(run["id"] for run in ended) == sorted(accepted), "lost or repeated a webhook")
    process.require(not any(task.done() for task in reading), "dropped a reader of the feed")
    held = [asyncio.create_task(_deliver(hooks, "/held", 1)) for _ in range(_OVERLOAD)]
    refused = Counter(task.result()[0][0] for task in (await asyncio.wait(held, timeout=10))[0])
    process.require(refused.keys() == {429}, f"answered an overload with {dict(refused)}")
    peak = next(line for line in open(f"/proc/{process.tree()[0].pid}/status") if "VmHWM" in line)  # noqa: PTH123, SIM115
    return {"burst": burst, "turn": statistics.median(turns) * 1000, "memory": int(peak.split()[1]) / 1024}


@cache
def under_load() -> dict[str, float]:
    resource.setrlimit(resource.RLIMIT_NOFILE, (4096, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    hook = workflow("hook", {"kind": "webhook", "path": "/hook"})
    wait = {"kind": "wait", "on": "signal", "signal": "go"}
    held = workflow("held", {"kind": "webhook", "path": "/held", "respond": "sync"}, wait=wait)
    flags = ["--listen", "http://127.0.0.1:0", "--webhooks.listen", "http://127.0.0.1:0", "--model", "m"]
    with (
        InstantModel(calls=0) as model,
        daemon(*flags, "--intelligence", model.url, "--workflows", json.dumps([hook, held])) as (process, urls),
    ):
        return asyncio.run(_load(process, urls["a2a.listen"], urls["webhooks.listen"]))


def delegation_ms(_: Contestant) -> float:
    ask = {"steps": {"ask": {"kind": "a2a.delegate", "peer": "peer", "objective": "Go."}}}
    job = workflow("asks", {"kind": "once"}, each={"kind": "iterate", "max_iterations": DELEGATIONS, "body": ask})
    with tempfile.TemporaryDirectory() as folder, InstantModel(calls=0) as model:
        peer = {"name": "peer", "endpoint": f"unix://{folder}/peer.sock"}
        flags = ["--workflows", json.dumps(job), "--a2a.peers", json.dumps(peer), "--store.kind", "file"]
        with (
            daemon("--listen", peer["endpoint"], "--intelligence", model.url, "--model", "m"),
            start([AGENTD.program("agentd"), *flags]) as caller,
        ):
            caller.wait()
            caller.require((caller.stdout.strip(), len(model.arrivals)) == (ANSWER, DELEGATIONS), "did not delegate")
    return (model.arrivals[-1] - model.arrivals[0]) / (DELEGATIONS - 1) * 1000


def _of_load(name: str, title: str, unit: str) -> Figure:
    return Figure(f"load-{name}", title, unit, lambda _: under_load()[name], (), None, rounds=1)


FIGURES = [
    _of_load("burst", f"Under load: {WEBHOOKS:,} webhooks, all saved and answered", "s"),
    _of_load("turn", f"Under load: a turn, among {CONVERSATIONS} conversations", "ms"),
    _of_load("memory", "Under load: the supervisor's peak memory", "MiB"),
    Figure("delegation", "A delegation to another agentd over a unix socket", "ms", delegation_ms, (), None, rounds=3),
]
