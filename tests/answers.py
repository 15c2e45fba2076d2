"""The part of the public surface that only running shows: each route, and the fields of each answer."""

import json
import re
from functools import partial

from agentd.testing import Call
from tests.support import modules
from tests.support.command import Agentd, eventually, free_port
from tests.support.dev import PYTHON, bare_client, leaving_no_daemon
from tests.support.durable import chain, wait
from tests.support.listening import Listening, by_turn, message
from tests.support.proxying import serving
from tests.support.stack import Shop, get, without_containers

_OPAQUE = {"arguments", "data", "event", "inputs", "paths", "components", "parameters", "schema", "rendered"}
_OPAQUE |= {"request_headers", "response_headers"}
"""What is below these is the user's own, or is listed elsewhere."""
_DELEGATING = [Call("subagent_run", {"instruction": "Help.", "mode": "warm"}), Call("ask_human", {"question": "Well?"})]
_MODULE = """
from agentd import interrupt, node, tool

@tool
def add(a: int, b: int) -> int:
    "Adds."
    return a + b

@node
def main() -> str:
    interrupt("pay", "May I?")
    return "paid"
"""


def fields(name, value, path="", opaque=_OPAQUE):
    yield f"{name} {path.removeprefix('.')}".strip()
    if isinstance(value, list):
        for item in value:
            yield from (line for line in fields(name, item, f"{path}[]", opaque) if not line.endswith("[]"))
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from fields(name, None if key in opaque else item, f"{path}.{key}", opaque)


def route(server, response, path=None):
    name = f"route {server} {response.request.method} {path or response.request.url.path}"
    assert not response.is_error, (name, response.text)
    return fields(name, response.json() if "json" in response.headers.get("content-type", "") else None)


def of_an_instance(folder):
    with Listening(folder) as site:
        site.with_model(by_turn(delegate=_DELEGATING))
        site.configure(
            chain("asks", {"kind": "human", "question": "Go on?"}, wait("go"), wait("never")),
            chain("makes", {"kind": "artifact.create", "name": "a.txt", "content": "a"}),
            chain("declares", start={"kind": "a2a", "command": "own"}),
            interface={"enabled": True, "public_url": site.url, "pairing": {"enabled": True}},
            observability={"metrics_addr": (health := f"127.0.0.1:{free_port()}")},
        )
        site.listen(bearer="{{secret:OPERATOR}}")
        site.daemon()
        me, answers = site.caller("operator"), {}

        def ask(op, **arguments):
            answers[op] = me.command(op, **arguments)
            return answers[op]

        run = ask("workflow.run", name="asks")["id"]
        ask("request.link", id=(request := eventually(partial(ask, "request.list"))[0]["id"]))
        ask("request.decide", id=request, approve=True)
        ask("workflow.signal", name="go", run=run)
        ask("workflow.cancel", run=run)
        ask("run.retry", run=run, dry_run=True)
        turn = ask("message.send", text="delegate")
        eventually(lambda: ask("task.get", id=turn["id"])["requests"])
        [subagent] = eventually(lambda: [each for each in ask("subagent.list") if each["state"] == "idle"])
        [question] = ask("request.inbox")["requests"]
        ask("request.view", id=question["id"])
        ask("request.preview", id=question["id"], form={"answer-0": "Fine."})
        ask("subagent.send", run=turn["id"], key=subagent["key"], message="More.")
        ask("subagent.kill", run=turn["id"], key=subagent["key"])
        ask("composer.send", text=f"#{turn['conversation']}")
        ask("conversation.get", id=turn["conversation"])
        ask("request.submit", id=question["id"], approve=True, form={"answer-0": "Fine."})
        stopped = me.command("message.send", text="delegate")["id"]
        me.command("workflow.cancel", run=stopped)
        resent = ask("message.resend", task=stopped)["id"]
        eventually(lambda: me.command("task.get", id=resent)["requests"])  # So that the Overview has a concern.
        me.command("workflow.run", name="makes")
        [artifact] = eventually(partial(ask, "artifact.list"))
        for op in ("artifact.get", "artifact.delete"):
            ask(op, id=artifact["id"])
        ask("command.send", name="own")
        for op in ("run.get", "run.progress", "run.view"):
            ask(op, run=run)
        ask("run.step", run=run, key="s1")
        ask("run.transcript", run=turn["id"])
        ask("run.text", run=run, seq=0, part="line.0")
        ask("run.page")
        ask("overview.view")
        ask("run.usage")
        for op in ("run.list", "conversation.list", "session", "pause", "resume", "reload", "status", "pair"):
            ask(op)
        yield from route("a2a", me.http.post("/pair", json={"code": answers["pair"]["code"]}))
        with me.feed() as events:
            yield from fields("route a2a GET /feed", next(events))
        sent = me.http.post("/message:send", json={"message": message("Hello.")})
        task = me.http.get(f"/tasks/{sent.json()['task']['id']}")
        for response, path in ((sent, None), (task, "/tasks/ID"), (me.call("ListTasks"), None)):
            yield next(route("a2a", response, path))  # The specification fixes their fields.
        for path in ("/.well-known/agent-card.json", "/.well-known/agent.json", "/ui/"):
            yield next(route("a2a", me.http.get(path)))
        for path in ("/healthz", "/readyz", "/metrics"):
            yield from route("health", response := me.http.get(f"http://{health}{path}"))
        metrics = re.findall(r"# TYPE (agent\S+)(?<!_created) (\w+)", response.text)
        yield from (f"metric {name} {kind}" for name, kind in metrics)
        yield from fields("route a2a POST /command", me.post("nothing").json())
        ask("drain")
    for op, answer in answers.items():
        yield from fields(f"answer {op}", answer, opaque=_OPAQUE | {"runs"})


def of_serve(folder):
    (folder / "tools.py").write_text(_MODULE)
    with Agentd(folder) as agentd, modules.Server(agentd.start("serve", "http", "tools.py", "--port", 0)) as server:
        paused = server.post("/node/main")
        yield from route("serve", paused, "/node/NAME")
        yield from route("serve", server.resume(paused.json()["value"]["interrupts"]))
        yield from route("serve", server.post("/function/add", json={"a": 1, "b": 2}), "/function/NAME")
        yield from route("serve", server.get("/list"))
        yield next(route("serve", server.get("/openapi.json")))


def of_dev(folder):
    with leaving_no_daemon(folder), Agentd(folder) as agentd, bare_client(agentd, "dev") as use, serving() as target:
        answers = {}

        def ask(tool, action=None, **given):
            given |= {"action": action} if action else {}
            answer = answers[f"{tool} {action or ''}".strip()] = use(tool, **given)
            assert "error" not in answer, answer
            return answer

        ask("detect")
        argv = *PYTHON, "-c", "print('up'); import signal; signal.pause()"
        process = ask("run", raw=True, command=argv[0], args=argv[1:])["process_id"]
        ask("proc", "wait", process_id=process, pattern="up")
        ask("proc", "list")
        for action in ("status", "output", "restart", "stop"):
            ask("proc", action, process_id=process)
        proxy = ask("proxy", "start", id="front", target_url=f"http://127.0.0.1:{target.server_port}", port=0)
        get(f"http://{proxy['listen_addr']}/")
        eventually(lambda: ask("proxylog", "query", proxy_id="front")["entries"])
        for action in ("stats", "summary", "clear"):
            ask("proxylog", action, proxy_id="front")
        ask("proxy", "list")
        for action in ("status", "restart", "stop"):
            ask("proxy", action, id="front")
        for action in ("status", "info", "stop"):
            ask("daemon", action)
    for name, answer in answers.items():
        yield from fields(f"answer dev {name}", answer, opaque=_OPAQUE - {"data"})


def of_stack(folder):
    with leaving_no_daemon(folder), Agentd(folder) as agentd:
        agentd.env = without_containers(agentd.env, folder)
        Shop(folder, agentd.env, folder / "unused.sock").add("api")
        for words in ("resources", "doctor", "up", "status", "logs", "down", "up --only nothing"):
            report = json.loads(agentd.run("stack", *words.split(), "--json").stdout)
            yield from fields(f"answer stack {words.split()[0]}", report, opaque=())


def answers(folder):
    lines = set()
    for part in (of_an_instance, of_serve, of_dev, of_stack):
        (own := folder / part.__name__).mkdir()
        lines.update(part(own))
    return sorted(lines)
