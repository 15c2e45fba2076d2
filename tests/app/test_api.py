import asyncio
import signal
import subprocess
import sys
from pathlib import Path

import anyio
import psutil
import pytest

from agentd import ConfigError, Usage, arun, run
from agentd.app import demo
from agentd.testing import Call, Hang, Reply
from tests.support.command import eventually, text_of


def files(folder):
    demo.prepare(Path(folder))
    return {"files": [sys.executable, "-m", "agentd", "serve", "mcp", f"{folder}/files.py"]}


def alive(processes):
    def is_alive(process):
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return list(filter(is_alive, processes))


def test_run_returns_the_status_output_and_usage(model, tmp_path):
    (tmp_path / "a.md").write_text("Héllo")
    endpoint = model([Call("files__read_file", {"name": "a.md"}), lambda request: request.results[0]])
    result = run(
        "a.md",
        intelligence=endpoint.url,
        model="m",
        token="t",
        mcp=files(tmp_path),
        settings={"lifecycle.run_id": "r1", "store.file.path": tmp_path / "store"},
    )
    assert (result.status, result.output, result.error, result.exit_code, result.run_id) == (
        "completed",
        "Héllo",
        None,
        0,
        "r1",
    )
    assert result.usage == Usage(input_tokens=200, output_tokens=20)
    first = endpoint.requests[0]
    assert (text_of(first.messages[-1]), first.body["model"], first.headers["authorization"]) == (
        "a.md",
        "m",
        "Bearer t",
    )


@pytest.mark.anyio
async def test_a_run_that_falls_short_is_a_result_and_not_an_exception(model, tmp_path):
    endpoint = model([Reply("Half", finish_reason="length")])
    (tmp_path / "task").write_text("From a file.")
    (tmp_path / "a.yaml").write_text(f"intelligence: {{endpoints: {endpoint.url}}}")
    result = await arun(tmp_path / "task", config=tmp_path / "a.yaml", settings={"intelligence": {"model": "m"}})
    assert (result.status, result.output, result.exit_code) == ("partial", "Half", 3)
    assert text_of(endpoint.requests[0].messages[-1]) == "From a file."


def test_bad_settings_raise_with_every_problem():
    with pytest.raises(ConfigError) as caught:
        run("Do it.", settings={"limits.run.stpes": 1})
    typo, missing = caught.value.problems
    assert "Did you mean 'steps'?" in typo and "no model endpoint" in missing


def test_an_unknown_option_is_a_type_error():
    with pytest.raises(TypeError, match="modle"):
        run("Do it.", modle="m")


@pytest.mark.anyio
@pytest.mark.parametrize("canceller", ["asyncio", "anyio"])
async def test_a_cancelled_run_has_left_nothing_by_the_time_it_returns(model, canceller):
    endpoint, before, scope = model([Hang()]), psutil.Process().children(recursive=True), anyio.CancelScope()

    async def host():
        with scope:
            await arun("Do it.", intelligence=endpoint.url)

    task = asyncio.create_task(host())
    await asyncio.to_thread(endpoint.wait_for)
    started = set(psutil.Process().children(recursive=True)) - set(before)
    (task if canceller == "asyncio" else scope).cancel()
    await asyncio.wait([task])
    assert len(started) >= 3 and alive(started) == []


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_a_killed_host_leaves_nothing_running(model, tmp_path, number):
    endpoint = model([Hang()])
    program = "import agentd, signal; signal.signal(2, signal.default_int_handler)\n"
    program += f"agentd.run('Do it.', intelligence={endpoint.url!r}, mcp={files(str(tmp_path))!r})"
    with subprocess.Popen([sys.executable, "-c", program]) as host:
        try:
            endpoint.wait_for(timeout=60)
            started = psutil.Process(host.pid).children(recursive=True)
        finally:
            host.send_signal(number)
    assert len(started) >= 4
    eventually(lambda: not alive(started))


def test_the_hosts_own_modules_do_not_hide_ours(model, tmp_path):
    for name in ("secrets", "pydantic", "httpx2"):
        (tmp_path / f"{name}.py").write_text("MINE = True")
    (tmp_path / "host.py").write_text(
        f"import agentd; print(agentd.run('Do it.', intelligence={model(['Done.']).url!r}).output)"
    )
    assert subprocess.check_output([sys.executable, tmp_path / "host.py"], text=True) == "Done.\n"
