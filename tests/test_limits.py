"""Input past each limit in the manual's table, at its real size. Others of these tests are beside their code.

A test marked `limit` names its row, and has a cap on memory and time: see `conftest.py`.
"""

import json
import re
import resource
import socket
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlsplit

import httpx2
import pytest

from agentd.base.outcomes import NeedsInput
from agentd.dev.protocol import Refusal
from agentd.journal.folder import Folder
from agentd.runtime.access import Denied
from agentd.runtime.control import socket as control_socket
from agentd.testing import Call, Raw
from tests.support import flows
from tests.support.command import DIRECT, PATIENCE, job
from tests.support.dev import Dev, leaving_no_daemon
from tests.support.durable import agent as agent_step
from tests.support.durable import chain, wait
from tests.support.listening import message
from tests.support.stack import Shop, only_error

pytest_plugins = "tests.support.listening", "tests.support.durable", "tests.support.modules"
limit, slow = pytest.mark.limit, pytest.mark.slow
TESTS = Path(__file__).parent
MIB = 2**20


def test_each_row_of_the_table_is_tried():
    table = (TESTS.parent / "docs/limits.md").read_text().partition("## Fixed limits")[2].partition("\n## ")[0]
    rows = re.findall(r"^\| (.+?) \| .*\d", table, re.MULTILINE)
    tried = {row for path in TESTS.rglob("*.py") for row in re.findall(r'[@.]limit\("(.+?)"\)', path.read_text())}
    assert set(rows) == tried


def refusal(agentd, *flags):
    run = agentd.run(*flags, "--intelligence", "http://127.0.0.1:9", "--validate-config")
    assert run.code == 2, run
    return run.stderr


def failure(site, *steps):
    site.configure(chain("w", *steps, start="once"))
    run = site.job()
    assert run.code == 1, run
    return run.events("proc.exit")[0]["error"]


@limit("A file of settings, variables or instructions")
@pytest.mark.parametrize("flag", ["-c", "--env", "--instruction"])
def test_a_file(agentd, flag):
    with (path := agentd.folder / "huge.txt").open("wb") as file:
        file.truncate(4096 * MIB)
    assert "over the limit of 10 MiB" in refusal(agentd, flag, path)


@limit("YAML or JSON settings")
@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("vars: " + "[" * 100_000, "nested more than 50 deep"),
        ("a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(45)), "over 200,000 values"),
        ("k" * 1025 + ": 1", "A key can be at most 1,024"),
    ],
    ids=["deep", "aliases", "key"],
)
def test_settings(agentd, text, said):
    assert said in refusal(agentd, "-c", agentd.config(text))


@limit("Skills")
@pytest.mark.parametrize(("count", "size", "said"), [(501, 1, "1 to 500 folders"), (1, MIB, "limit of 1 MiB")])
def test_skills(agentd, count, size, said):
    for name in (f"s{number}" for number in range(count)):
        (folder := agentd.folder / "skills" / name).mkdir(parents=True)
        (folder / "SKILL.md").write_text(f"---\nname: {name}\ndescription: One.\n---\n{'x' * size}")
    assert said in refusal(agentd, "--instruction", "Work.", "--skills.dir", "skills")


@limit("JSON from a model, a tool or a caller")
def test_deep_arguments(agentd, model, servers):
    server, endpoint = servers.stub("stdio"), model([Call("stub__echo", '{"text": ' + "[" * 10**6), "Sorry."])
    assert agentd.run(*job(endpoint, *server.flags)).code == 3
    assert ("nested more than 100 deep" in endpoint.requests[1].results[0], server.calls) == (True, [])


@slow
@limit("A model's reply")
def test_a_reply(agentd, model):
    chunk = json.dumps({"choices": [{"delta": {"content": "x" * MIB}}]})
    endpoint = model(lambda _: Raw(f"data: {chunk}\n\n" * 49, headers={"content-type": "text/event-stream"}))
    run = agentd.run(*job(endpoint))
    assert (run.code, run.stdout, "over the limit of 48 MiB" in run.stderr) == (4, "", True)


@slow
@limit("A server's list")
def test_a_list(agentd, model, servers):
    run = agentd.run(*job(model([]), *servers.stub("stdio", page=1, endless=True).flags))
    assert (run.code, "more than 1000 pages" in run.stderr) == (6, True)


@limit("Questions in one call")
def test_questions():
    flow = flows.run(flows.tool(), replies=[NeedsInput({}, "again")] * 26).after(200)
    assert "still wanted input after 25 rounds" in flow.error


@slow
@limit("A step's output, or a template's text")
@pytest.mark.parametrize("doubled", ["{{vars.x}}{{vars.x}}", ["{{vars.x}}"] * 2], ids=["text", "list"])
def test_a_value_that_doubles(site, doubled):
    double = {"kind": "iterate", "body": flows.body(flows.value(doubled, writes="x"))}
    assert "over the limit of 64 MiB" in failure(site, flows.value("x" * 5 * MIB, writes="x"), double)


@slow
@limit("A step over a list")
@pytest.mark.parametrize(
    ("items", "expr", "said"),
    [(100_001, "item", "the limit is 100,000"), (100_000, "vars.x.filter(x, x < 0).size()", "computed for over 10s")],
    ids=["items", "time"],
)
def test_a_step_over_a_list(site, items, expr, said):
    steps = (
        flows.value([0] * 1500, writes="x"),
        {"kind": "parse", "text": "0\n" * items, "format": "lines"},
        {"kind": "map", "over": "{{steps.s2.output}}", "expr": expr},
    )
    assert said in failure(site, *steps)


@limit("Memory")
@pytest.mark.parametrize(
    ("key", "size", "said"), [("k" * 513, 1, "1 to 512"), ("k", MIB, "at most 1 MiB")], ids=["key", "value"]
)
def test_memory(site, key, size, said):
    assert said in failure(site, {"kind": "memory.set", "key": key, "value": "x" * size})


@limit("Runs that each start the next")
def test_a_chain_of_runs(site):
    assert "100 runs in a row" in failure(site, {"kind": "workflow", "name": "w"})


@slow
@limit("Queued runs")
def test_the_queue():
    supervisor = flows.run(flows.wait()).supervisor
    for _ in range(20_000):
        supervisor.start("main", {})
    with pytest.raises(Denied, match="20,000 runs are queued"):
        supervisor.start("main", {})


@slow
@limit("A run's unread signals")
def test_signals(agent):
    agent.configure(chain("w", wait("other")))
    agent.daemon()
    caller, run = agent.caller(), agent.start("w")
    answers = [caller.post("workflow.signal", name="go", run=run) for _ in range(1001)]
    assert [each.status_code for each in answers] == [200] * 1000 + [400]
    assert "1,000 signals unread" in answers[-1].text


@slow
@limit("Workflows that agents define")
def test_defined_workflows(site):
    def define(name, **fields):
        return Call("workflow_define", chain(name, **fields))

    endpoint = site.with_model(
        [define("large", description="x" * MIB), *map(define, map("w{}".format, range(101))), "."]
    )
    site.configure(chain("w", agent_step("Define.")), agent={"tools": {"internal": ["workflow_define"]}})
    site.daemon()
    site.ending(site.start("w"))
    large, *allowed, last = (request.results[0] for request in endpoint.requests[1:])
    assert ("256 KiB" in large, "already 100" in last) == (True, True)
    assert allowed == [f"The workflow w{number} is defined." for number in range(100)]


@slow
@limit("Unfinished tasks")
def test_tasks(agent):
    agent.configure(chain("w", wait("never")))
    agent.daemon()
    caller = agent.caller()

    def statuses(conversation, count):
        return [caller.post("workflow.run", name="w", conversation=conversation).status_code for _ in range(count)]

    assert statuses("one", 101) == [200] * 100 + [429]
    assert statuses("", 901) == [200] * 900 + [429]


@limit("The id of a message or a conversation")
def test_ids(agent):
    agent.configure(chain("w"))
    agent.with_model(lambda _: "Hello.")
    agent.configure(agent={"instruction": "Talk."})
    agent.daemon()
    for field in ("messageId", "contextId"):
        assert "up to 256" in agent.caller().call("SendMessage", message=message("Hi.", **{field: "x" * 257})).text


def connect(stack, url):
    return stack.enter_context(socket.create_connection(("127.0.0.1", urlsplit(url).port), PATIENCE))


@limit("Bodies that a listener holds at once")
def test_bodies_in_flight(agent):
    agent.configure(chain("w"))
    agent.daemon()
    head = b"POST /command HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json\r\nexpect: 100-continue\r\n"
    statuses = []
    for _ in range(7):
        (sender := connect(agent, agent.url)).sendall(head + b"content-length: %d\r\n\r\n" % (10 * MIB))
        statuses.append(int(sender.recv(100).split()[1]))
    assert statuses == [100] * 6 + [429]


@limit("A form sent to a webhook")
def test_a_form(site):
    site.configure(chain("w", start={"kind": "webhook", "path": "/in"}), webhooks={"listen": "http://127.0.0.1:0"})
    url = site.daemon().wait_for("webhooks.listen")["url"]
    forms = [dict.fromkeys(map(str, range(count)), "x") for count in (10_000, 10_001)]
    assert [httpx2.post(f"{url}/in", data=form, **DIRECT).status_code for form in forms] == [202, 400]


@slow
@limit("Paired clients")
def test_paired_clients(agent):
    agent.with_principals()
    agent.configure(chain("w"), interface={"pairing": {"enabled": True}})
    agent.daemon()
    operator, stranger = agent.caller("operator"), agent.caller().http
    tokens = [
        stranger.post("/pair", json={"code": operator.command("pair")["code"]}).json()["token"] for _ in range(101)
    ]
    assert [agent.caller(token=token).post("session").status_code for token in tokens[:2]] == [401, 200]


@slow
@limit("`agentd serve`: a node")
def test_a_node(agentd, shop):
    shop.write("@node\ndef main():\n    while True:\n        step(int)")
    assert "at most 100,000 steps" in shop.start(agentd).post("/node/main", json={}).text


@pytest.fixture
def dev(agentd):
    with leaving_no_daemon(agentd.folder):
        yield Dev(agentd.folder, agentd.env)


@slow
@limit("`agentd dev`: what runs at once")
def test_processes_and_proxies(dev):
    for number in range(200):
        dev.run("sleep", "600", id=f"p{number}")
    with pytest.raises(Refusal, match="200 processes are running"):
        dev.run("sleep", "600")
    for number in range(50):
        dev.ask("proxy", action="start", id=f"p{number}", target_url="http://127.0.0.1:9", port=0)
    with pytest.raises(Refusal, match="50 proxies are running"):
        dev.ask("proxy", action="start", id="more", target_url="http://127.0.0.1:9", port=0)


@pytest.fixture
def many_files():
    before = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(before[0], 2048), before[1]))
    with ExitStack() as stack:
        yield stack
    resource.setrlimit(resource.RLIMIT_NOFILE, before)


@limit("`agentd dev`: connections")
def test_connections_to_dev(dev, many_files):
    proxy = dev.ask("proxy", action="start", id="p", target_url="http://127.0.0.1:9", port=0)
    *_, last = [connect(many_files, f"http://{proxy['listen_addr']}") for _ in range(1001)]
    assert last.recv(100).startswith(b"HTTP/1.1 503")

    def is_greeted():
        client = many_files.enter_context(socket.socket(socket.AF_UNIX))
        client.connect(str(dev.path))
        return bool(client.recv(100))

    assert [is_greeted() for _ in range(513)] == [True] * 512 + [False]


@slow
@limit("`agentd stack`: what runs at once")
def test_stacks(agentd, dev):
    shops = [Shop(agentd.folder / str(number), agentd.env, dev.path) for number in range(21)]
    for shop in shops:
        shop.add("idle", "sleep 600", appType="worker")
    *allowed, last = [shop.up() for shop in shops]
    assert [report["errors"] for report in allowed] == [[]] * 20
    assert "20 stacks are running" in only_error(last)[1]


@slow
@limit("A command to a supervisor on this machine")
def test_a_command(site):
    site.configure(chain("w"))
    site.daemon()
    with pytest.raises(Denied, match="over the limit of 32 MiB"):
        control_socket.request(Folder(site.store).connect(), "workflow.signal", {"payload": "x" * 33 * MIB}, "a test")
    assert site.ending(site.start("w"))["status"] == "completed"
