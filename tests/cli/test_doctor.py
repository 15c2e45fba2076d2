"""`agentd doctor` names what would keep a run from working, and does nothing that it was not asked to."""

import json
import socket

import pytest

from agentd.testing import Call, Raw
from tests.support.channels import chat  # noqa: F401
from tests.support.command import free_port

KEY = "sk-a-wrong-key-0123456789"
IDLE = [{"name": "idle", "steps": {"a": {"kind": "manual"}, "b": {"kind": "finish", "depends_on": "a"}}}]
pytestmark = pytest.mark.slow


def examine(agentd, *flags, **options):
    run = agentd.run("doctor", "--json", *flags, **options)
    found = json.loads(run.stdout)
    assert run.code == (0 if found["ok"] else 1), run
    return found["checks"]


def failures(checks):
    return [f"{each['name']}: {each['message']} | {each['fix']}" for each in checks if each["result"] == "failed"]


def refusal(status, message):
    return Raw({"error": {"message": message}}, status=status)


def test_it_names_a_dead_endpoint_a_wrong_key_a_wrong_model_a_missing_program_and_a_port_in_use(agentd, model):
    dead, good = f"http://127.0.0.1:{free_port()}/v1", model(["OK"])
    locked = model([refusal(401, f"Incorrect API key provided: {KEY}")])
    lacking = model([refusal(404, "The model `larg` does not exist")])
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        endpoints = [dead, {"url": locked.url, "token": "{{secret:KEY}}"}, {"url": lacking.url, "model": "larg"}]
        agentd.config(
            {
                "intelligence": {"endpoints": [*endpoints, good.url]},
                "mcp": {"servers": [{"name": "mail", "command": "no-such-program"}]},
                "a2a": {"listen": f"http://127.0.0.1:{port}"},
            }
        )
        checks = examine(agentd, env={"KEY": KEY})
    expected = [
        (f"port: 127.0.0.1:{port} is in use", "a2a.listen"),
        ("server: the MCP server mail is down: cannot start no-such-program", "Install no-such-program"),
        (f"model: {dead} cannot be reached", "intelligence.endpoints"),
        (f"model: {locked.url} refuses the key", "intelligence.token"),
        (f"model: {lacking.url} refuses the model larg", "intelligence.model"),
    ]
    for line, (found, fix) in zip(failures(checks), expected, strict=True):
        assert line.startswith(found) and fix in line.partition(" | ")[2], line
    assert any(each["result"] == "ok" and good.url in each["message"] for each in checks)
    assert KEY not in json.dumps(checks)


def test_a_secret_that_is_not_set_is_named(agentd):
    agentd.config({"workflows": IDLE, "notify": ["{{secret:CHAT_URL}}"]})
    [line] = failures(examine(agentd))
    assert line.startswith("settings: ") and "CHAT_URL" in line


def test_it_calls_no_tool_sends_no_message_and_makes_no_store(agentd, model, servers, chat):  # noqa: F811
    server, endpoint = servers.stub("http"), model([Call("unused")])
    agentd.config({"agent": {"instruction": "Work."}, "notify": [chat.url], "store": {"file": {"path": "state"}}})
    checks = examine(agentd, "--intelligence", endpoint.url, *server.flags)
    assert {each["name"] for each in checks if each["result"] == "ok"} >= {"model", "server", "store", "notify"}
    assert (failures(checks), server.calls, chat.titles, len(endpoint.requests)) == ([], [], [], 1)
    assert not (agentd.folder / "state").exists()


def test_it_sends_a_message_to_each_channel_if_asked(agentd, chat):  # noqa: F811
    agentd.config({"workflows": IDLE, "notify": [chat.url, f"json://127.0.0.1:{free_port()}/"]})
    [line] = failures(examine(agentd, "--send"))
    assert line.startswith("notify: notify[1] (JSON) took no message")
    assert chat.wait_for("a test")


@pytest.mark.parametrize(
    ("store", "said"),
    [
        ({"file": {"path": "agentd.yaml/state"}}, "cannot be written: Not a directory"),
        ({"file": {"path": "state", "min_free": "1000000TB"}}, "Runs would be held back"),
        ({"file": {"path": "spoilt"}}, "Restore it"),
    ],
)
def test_a_store_that_would_not_work_is_named(agentd, store, said):
    (agentd.folder / "spoilt").mkdir()
    (agentd.folder / "spoilt/journal.db").write_text("This is no database. " * 100)
    agentd.config({"workflows": IDLE, "store": store})
    [line] = failures(examine(agentd))
    assert line.startswith("store: ") and said in line


def test_the_port_of_the_running_instance_is_no_fault(agentd):
    config = agentd.config({"workflows": IDLE, "observability": {"metrics_addr": free_port()}})
    agentd.start("-c", config).wait_for("proc.ready")
    assert [each["result"] for each in examine(agentd) if each["name"] in ("port", "store")] == ["ok", "skipped"]


def test_a_script_that_does_not_load_is_named(agentd):
    (agentd.folder / "script.py").write_text("replies = []")
    [line] = failures(examine(agentd, "--instruction", "Work.", "--intelligence", "scripted:script.py"))
    assert "must set `script`" in line
