"""The MCP server, as real clients see it."""

import json
import re
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import jsonschema
import psutil
import pytest

from agentd import __version__
from agentd.testing import Call
from tests.support.command import COMMAND, free_port, job
from tests.support.dev import PYTHON, all_end, bare_client, daemons_under, sdk_client
from tests.support.family import is_alive
from tests.support.mcp_clients import ERAS

SLEEP = {"raw": True, "command": "sleep", "args": ["600"]}


@pytest.mark.anyio
@pytest.mark.parametrize("era", [pytest.param(ERAS[0], marks=pytest.mark.slow), ERAS[1]])
async def test_each_action_of_the_daemon_tool_gives_its_fields(agentd, era):
    async with sdk_client(agentd, "dev", "--socket", "my.sock", era=era) as use:
        place = {"socket_path": str(agentd.folder / "my.sock")}
        up, down = {"running": True, **place}, {"running": False, **place}
        assert await use("daemon", action="status") == down | {"message": "Daemon is not running"}
        assert list(agentd.folder.iterdir()) == []
        up["success"] = down["success"] = True
        assert await use("daemon", action="start") == up | {"message": "Daemon started successfully"}
        assert await use("daemon", action="start") == up | {"message": "Daemon is already running"}
        assert await use("daemon", action="status") == {"running": True, **place, "message": "Daemon is running"}
        await use("run", raw=True, command="false", mode="foreground")
        sleeper = psutil.Process((await use("run", **SLEEP))["pid"])
        info = await use("daemon", action="info")
        assert re.fullmatch(r"\d+m?s", info.pop("uptime"))
        assert info == up | {
            "version": __version__,
            "pid": daemons_under(agentd.folder)[0].pid,
            "client_count": 1,
            "process_info": {"active": 1, "total_started": 2, "total_failed": 1},
            "proxy_info": {"active": 0, "total_started": 0},
            "stack_info": {"active": 0},
            "message": "Daemon is running",
        }
        assert await use("daemon", action="restart") == up | {"message": "Daemon restarted successfully"}
        assert not is_alive(sleeper)
        assert await use("proc", action="list", **{"global": True}) == {"count": 0, "processes": []}
        assert await use("proxy", action="list", **{"global": True}) == {"count": 0, "proxies": []}
        assert await use("daemon", action="stop") == down | {"message": "Daemon stopped successfully"}
        all_end([sleeper, *daemons_under(agentd.folder)])

        tools = (await use.client.list_tools()).tools
        assert [tool.name for tool in tools] == ["daemon", "detect", "run", "proc", "proxy", "proxylog"]
        assert [tool.name for tool in tools if tool.annotations.read_only_hint] == ["detect"]
        for tool in tools:
            jsonschema.Draft202012Validator.check_schema(tool.input_schema)
            assert not re.search(r"\$ref|anyOf", json.dumps(tool.input_schema))
            assert all("type" in each for each in tool.input_schema["properties"].values())
        assert "Did you mean 'process_id'?" in (await use("proc", True, action="status", processId="a"))["error"]
        assert "needs process_id" in (await use("proc", True, action="status"))["error"]
        assert "does not take grep" in (await use("proc", True, action="list", grep="a"))["error"]
        assert (await use("detect", path=None))["type"] == "unknown"


@pytest.mark.slow
def test_a_second_client_finds_the_process_its_output_and_the_proxys_log_of_one_that_was_killed(agentd):
    port = free_port()
    with bare_client(agentd, "dev") as first:
        serve = ["-m", "http.server", "-b", "127.0.0.1", str(port)]
        pid = first("run", raw=True, command=PYTHON[0], args=[*PYTHON[1:], *serve], id="web")["pid"]
        assert first("proc", action="wait", process_id="web", port=port)["ready"]
        proxy = first("proxy", action="start", id="front", target_url=f"http://localhost:{port}")
        urllib.request.urlopen(f"http://{proxy['listen_addr']}/?first").close()
        for each in psutil.Process(first.process.pid).children(recursive=True):  # As some hosts do.
            each.kill()
    with bare_client(agentd, "dev") as second:
        [found] = second("proc", action="list")["processes"]
        assert (found["id"], found["pid"], found["state"]) == ("web", pid, "running")
        assert "GET /?first" in second("proc", action="output", process_id="web")["output"]
        assert [each["data"]["url"] for each in second("proxylog", proxy_id="front")["entries"]] == ["/?first"]
        assert second("daemon", action="info")["client_count"] == 1

    assert re.search(r"web +running .*http.server.*front +running", agentd.run("dev", "ps").stdout, re.DOTALL)
    assert "GET /?first" in agentd.run("dev", "logs", "web").stdout
    assert "1 running, 1 started, 0 failed" in agentd.run("dev", "status").stdout
    assert agentd.run("dev", "stop").code == 0
    assert not psutil.pid_exists(pid)
    assert agentd.run("dev", "status").code == 1


@pytest.mark.parametrize("ending", [pytest.param("close", marks=pytest.mark.slow), "kill"])
def test_legacy_has_no_daemon_and_its_processes_end_with_it(agentd, ending):
    with bare_client(agentd, "dev", "--legacy") as use:
        sleeper = psutil.Process(use("run", **SLEEP)["pid"])
        assert use("run", raw=True, command="echo", args=["hi"], mode="foreground-raw")["stdout"] == "hi\n"
        assert use("daemon", action="info")["process_info"]["active"] == 1
        assert "--legacy" in use("daemon", action="start")["error"]
        assert list(agentd.folder.iterdir()) == []
        if ending == "close":
            use.process.stdin.close()
            assert use.process.wait() == 0
    all_end([sleeper])


@pytest.mark.slow
def test_a_confined_server_cannot_stop_the_daemon_or_look_outside_its_root(agentd):
    (agentd.folder / "work").mkdir()
    with bare_client(agentd, "dev", "--allow", "echo, pwd", "--root", "work") as use:
        assert use("run", raw=True, command="pwd", mode="foreground-raw")["stdout"] == f"{agentd.folder}/work\n"
        assert "not allowed" in use("run", **SLEEP)["error"]
        assert "outside" in use("detect", path="..")["error"]
        assert "confined" in use("daemon", action="stop")["error"]


@pytest.mark.slow
def test_twenty_servers_started_at_once_share_one_daemon(agentd):
    with ExitStack() as stack:
        clients = [stack.enter_context(bare_client(agentd, "dev")) for _ in range(20)]
        with ThreadPoolExecutor(20) as pool:
            assert all(pool.map(lambda use: not use("daemon", action="status")["running"], clients))
            pids = set(pool.map(lambda use: use("daemon", action="info")["pid"], clients))
        assert pids == {daemon.pid for daemon in daemons_under(agentd.folder)}
        assert (len(pids), clients[0]("daemon", action="info")["client_count"]) == (1, 20)


def under_a_supervisor(agentd, model):
    endpoint = model([Call("dev__run", SLEEP), "Started."])
    run = agentd.run(*job(endpoint, "--mcp-command", f"dev={COMMAND} dev"))
    assert run.code == 0, run
    return json.loads(endpoint.requests[-1].results[0])


@pytest.mark.slow
def test_under_a_supervisor_a_private_daemon_is_used_and_ends_with_it(agentd, model):
    for _ in range(2):
        started = under_a_supervisor(agentd, model)
        assert "ends with the supervisor" in started["notice"]
        assert not psutil.pid_exists(started["pid"])
        assert daemons_under(agentd.folder) == []
    assert len(list(agentd.folder.rglob("*.sock"))) == 1  # The second swept up after the first.


@pytest.mark.slow
def test_under_a_supervisor_a_running_daemon_is_joined_and_keeps_the_work(agentd, model):
    with bare_client(agentd, "dev") as use:
        use("daemon", action="start")
        started = under_a_supervisor(agentd, model)
        assert "notice" not in started
        assert use("proc", action="status", process_id=started["process_id"])["state"] == "running"


@pytest.mark.parametrize(
    "arguments", [("--legacy", "--socket", "a"), ("--allow", "ls", "daemon"), ("--root", "missing"), ("logs",)]
)
def test_flags_that_would_do_nothing_are_refused(agentd, arguments):
    assert agentd.run("dev", *arguments).code == 2
