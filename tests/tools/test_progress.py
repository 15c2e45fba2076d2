import asyncio
from unittest.mock import Mock

import pytest

from agentd.base.outcomes import ToolOutput
from agentd.base.redaction import Redactor
from agentd.telemetry.log import Log
from agentd.telemetry.progress import Progress
from agentd.testing import Call
from agentd.tools.pausing import Pausable
from agentd.tools.progress import ProgressLog, Report
from tests.support.command import job
from tests.support.gate import connected, soon
from tests.support.servers import TRANSPORTS, declare

pytestmark = pytest.mark.anyio


@pytest.mark.slow
async def test_progress_renews_the_timeout_of_its_own_call_only(servers):
    async with connected(servers.stub().entry(timeout="1s")) as rig:
        busy, silent = await asyncio.gather(rig.call("stub.work", steps=40, pause=0.05), rig.call("stub.drop"))
    assert (busy, silent) == (ToolOutput("worked"), ToolOutput("it timed out after 1s", error="unknown"))


async def test_a_call_whose_progress_stops_times_out(servers):
    async with connected(servers.stub().entry(timeout="300ms")) as rig:
        assert (await rig.call("stub.work", steps=1, then_hang=True)).error == "unknown"


@pytest.mark.slow
def test_progress_is_logged_and_never_renews_the_deadline(agentd, model, servers):
    llm = model([Call("stub__work", {"steps": 10**6, "pause": 0.01})])
    run = agentd.run(*job(llm, *declare(servers.stub().entry(timeout="1s")), "--deadline", "4s"))
    reports = run.events("tool.progress", server="stub", tool="work", total=10**6, message="working", agent_id="a1")
    assert run.status == "deadline" and 1 <= len(reports) <= 5


@pytest.mark.slow
@pytest.mark.parametrize("transport", TRANSPORTS)
async def test_a_newer_server_reports_on_a_call_and_on_a_read(servers, transport):
    server = servers.sdk(transport)
    async with connected(server.entry()) as rig:
        call = rig.call("sdk.build", path=server.argv[-1].replace("ledger", "go"))
        both = asyncio.gather(call, rig.read("sdk", "builds://go", rig.reports.append))
        await soon(lambda: len(rig.reports) == 2)
        server.put("", "go")
        assert [each.text for each in await both] == ["released"] * 2
    assert set(rig.reports) == {Report(1, 2, "compiling"), Report(1, None, "fetching")}


@pytest.mark.slow
async def test_server_everything_reports_its_progress(servers):
    async with connected(servers.everything().entry()) as rig:
        await rig.call("everything.trigger-long-running-operation", duration=0.3, steps=3)
    assert rig.reports[0] == Report(1, 3, None)


async def test_progress_does_not_start_a_clock_that_a_question_has_stopped():
    async with asyncio.timeout(1000) as limit:
        with (clock := Pausable(limit)).paused():
            clock.renew(5000)
            assert limit.when() is None
        assert limit.when() > asyncio.get_running_loop().time() + 1000


@pytest.fixture
def timers(monkeypatch):
    """The delay and callback of each timer that a `ProgressLog` sets. None fires by itself."""
    timers, loop = [], Mock()
    loop.call_later = lambda *timer: timers.append(timer) or Mock()
    monkeypatch.setattr("agentd.tools.progress.asyncio", Mock(get_running_loop=lambda: loop))
    return timers


def test_a_flood_of_reports_is_logged_as_its_first_and_its_latest(timers):
    lines = []
    progress = ProgressLog(Log(lines.append))
    for step in range(1000):
        progress.hear(Report(step, None, None))
    for _, fire in timers:
        fire()
    progress.hear(Report(1000, None, None))
    assert [line["progress"] for line in lines] == [0, 999, 1000]


def test_the_gaps_between_logged_reports_grow_to_half_a_minute(timers):
    progress = ProgressLog(Log(lambda _: None))
    for step in range(30):
        progress.hear(Report(step, None, None))
        timers[-1][1]()
    gaps = [gap for gap, _ in timers]
    assert (gaps[0], gaps[-1]) == (1, 30) and gaps == sorted(gaps)


def test_a_message_is_masked_before_it_is_cut(timers):
    lines, key = [], "sk-" + "7" * 40
    ProgressLog(Log(lines.append, Redactor([("KEY", key)]))).hear(Report(1, None, "x" * 180 + key + "y" * 1000))
    assert lines[0]["message"] == "x" * 180 + "***" + "y" * 16 + "…"


def test_on_a_terminal_a_report_replaces_the_live_line_and_prints_nothing(capsys):
    with Progress() as display:
        log = Log(display.show, context={"run_id": "own"})
        log.info("tool.progress", server="s", tool="t", progress=1500.0, total=2000.0, message="a\x1b[2J")
        assert r"s.t is at 1,500 of 2,000: a\x1b[2J" in display._status().plain
    assert capsys.readouterr().err == ""
