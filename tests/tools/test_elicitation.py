import asyncio
import json
import time

import pytest

from agentd.base.effects import CallTool
from agentd.base.outcomes import Decision
from agentd.tools.pausing import Pausable
from tests.support.chains import chain, operate, tool
from tests.support.command import eventually
from tests.support.gate import connected, soon
from tests.support.servers import TRANSPORTS

OLDER, NEWER = "everything.trigger-elicitation-request", "feed.greet"
PATIENT = 2


def asking(agentd, server, name, store="file", **limits):
    entry = server.entry(**({"timeout": PATIENT} if limits else {}))
    workflow = chain("w", "once", tool(name), limits=limits)
    return agentd.config({"mcp": {"servers": [entry]}, "workflows": [workflow], "store": {"kind": store}})


@pytest.mark.slow
@pytest.mark.parametrize("transport", TRANSPORTS)
def test_an_older_server_s_question_stops_the_call_s_clock_and_the_run_s(agentd, servers, transport):
    config = asking(agentd, servers.everything(transport), OLDER, deadline=PATIENT)
    job = agentd.start("-c", config)
    job.wait_for("request.open")
    overdue = time.monotonic() + PATIENT
    [request] = operate(agentd, config, "pending")
    assert request["question"].startswith(f"{OLDER} asks: Please provide")
    eventually(lambda: time.monotonic() > overdue)
    operate(agentd, config, "answer", request["id"], '{"name": "Ada"}')
    assert "Name: Ada" in job.finish().stdout
    assert job.code == 0


@pytest.mark.slow
def test_a_crash_during_an_older_server_s_question_leaves_the_call_in_doubt(agentd, servers):
    config = asking(agentd, servers.everything(), OLDER)
    job = agentd.start("-c", config, "--run-id", "r")
    job.wait_for("request.open")
    job.kill()
    again = agentd.run("-c", config, "--run-id", "r")
    assert "in doubt" in again.events("proc.exit")[0]["error"]
    assert not again.events("tool.call")
    assert operate(agentd, config, "pending") == []


@pytest.mark.slow
def test_a_newer_server_s_question_outlasts_a_crash_and_the_deadline(agentd, servers):
    config = asking(agentd, servers.feed("http", sdk=True), NEWER, deadline=PATIENT)
    daemon = agentd.start("-c", config, "--lifecycle.run_until", "drained")
    request = daemon.wait_for("request.open")
    overdue = time.monotonic() + PATIENT
    daemon.kill()
    daemon = agentd.start("-c", config, "--lifecycle.run_until", "drained")
    daemon.wait_for("proc.ready")
    eventually(lambda: time.monotonic() > overdue)
    operate(agentd, config, "answer", request["id"], "Ada")
    run = daemon.wait_for("run.end", status="completed")["run_id"]
    assert "accept {'name': 'Ada'} kept" in json.dumps(operate(agentd, config, "show", run))


@pytest.mark.slow
def test_with_nobody_to_ask_a_server_of_either_era_is_told_so(agentd, servers):
    entries = [servers.everything().entry(), servers.feed("http", sdk=True).entry()]
    workflow = chain("w", "once", tool(OLDER), tool(NEWER), output="{{steps.s1.output}} {{steps.s2.output}}")
    done = agentd.run("-c", agentd.config({"mcp": {"servers": entries}, "workflows": [workflow]}))
    assert "User cancelled" in done.stdout
    assert "cancel None kept" in done.stdout


@pytest.mark.anyio
async def test_on_stdio_a_question_outlives_another_call_that_it_was_taken_for(servers):
    server, ended, asked = servers.feed(), asyncio.Event(), []

    async def ask_for_the_wrong_call(question):
        asked.append("wrong")
        await ended.wait()
        return Decision("expired")

    async def ask(question):
        asked.append("right")
        return Decision("approved", {"word": question.text})

    server.put("", "mute")
    async with connected(server.entry()) as rig:
        asker = asyncio.create_task(rig.gate.call(rig.authorize(CallTool("feed", "ask", {"text": "hi"}, "")), "a", ask))
        other = asyncio.create_task(
            rig.gate.call(rig.authorize(CallTool("feed", "hold", {}, "")), "b", ask_for_the_wrong_call)
        )
        await soon(lambda: len(server.calls) == 2)
        server.remove("mute")
        await soon(lambda: asked)
        server.put("", "release")
        await other
        ended.set()
        assert json.loads((await asker).text) == {"action": "accept", "content": {"word": "hi"}}
    assert asked == ["wrong", "right"]


@pytest.mark.anyio
async def test_a_clock_stays_stopped_until_the_last_of_two_questions_is_answered():
    async with asyncio.timeout(100) as limit:
        clock = Pausable(limit)
        first, second = clock.paused(), clock.paused()
        first.__enter__()
        with second:
            first.__exit__(None, None, None)
            assert limit.when() is None
        assert limit.when() is not None
