"""An agent's plan outlasts compaction, and what it put in memory can be found again."""

import json
import re

import pytest

from agentd.base.messages import User
from agentd.base.outcomes import Overflow
from agentd.testing import Call, Reply
from agentd.workflow.agent.plan import HEADING, LONGEST_PLAN
from agentd.workflow.state import Run
from tests.support.command import job, text_of
from tests.support.flows import HANG, run
from tests.support.hijacked import call
from tests.support.listening import answer_of
from tests.support.temporal import local_only
from tests.support.windows import wants_summary, windowed

pytest_plugins = ["tests.support.listening"]

AGENT = {"kind": "agent", "instruction": "Work."}
PLANS = {"tools": {"internal": ["plan", "subagent_run"]}}
FULL = Overflow(tokens=1000, room=900, refused=True)


def work(rounds=40):
    for number in range(rounds):
        yield from (call("read", n=number, pad="a" * 50), "r" * 50)


def state(flow):
    return Run.fold(flow.id, flow.records)


def notes(flow):
    said = (each.text for each in state(flow).node("s1").transcript if isinstance(each, User))
    return [text.removeprefix(HEADING) for text in said if text.startswith(HEADING)]


def test_the_latest_plan_is_kept_once_through_compactions_and_a_restart():
    first = [call("plan", text="old"), call("plan", text="- [ ] new"), *work(), FULL, "Summary."]
    flow = run(AGENT, replies=[*first, *work(), FULL, "Summary.", HANG, HANG], agent=PLANS).crash().go()
    assert notes(flow) == ["- [ ] new"]


@pytest.mark.parametrize(("text", "kept"), [("second", ["second"]), ("", [])])
def test_a_note_goes_once_its_plan_has_been_rewritten(text, kept):
    first, second = ([call("plan", text=each), *work(), FULL, "Summary."] for each in ("first", text))
    assert notes(run(AGENT, replies=[*first, *second, HANG], agent=PLANS)) == kept


def test_a_plan_whose_call_is_still_there_needs_no_note():
    flow = run(AGENT, replies=[*work(), call("plan", text="late"), FULL, "Summary.", HANG], agent=PLANS)
    assert (notes(flow), "late" in state(flow).node("s1").transcript[-2].calls[0].arguments) == ([], True)


@pytest.mark.limit("A plan")
def test_a_plan_that_is_too_long_is_refused_and_the_last_one_stands():
    plans = [call("plan", text="x" * LONGEST_PLAN), call("plan", text="y" * (LONGEST_PLAN + 1))]
    flow = run(AGENT, replies=[*plans, *work(400), FULL, "Summary.", HANG], agent=PLANS, limits={"run": {"steps": 900}})
    assert notes(flow) == ["x" * LONGEST_PLAN]


def test_planning_does_not_hide_that_every_call_was_refused():
    flow = run(AGENT, replies=[call("no_such_tool"), call("plan", text="- [x] all"), "Done."], agent=PLANS)
    assert flow.ended.status == "partial"


class Surveyor:
    """A model that knows only what it is shown. Its summaries say nothing, and only its plan says what comes last."""

    PLAN = "- [x] note the fact\n- [ ] survey up to plot 300\n- [ ] then search memory for: which code opens vaults"

    def __init__(self):
        self.turns = 0

    def __call__(self, request):
        if wants_summary(request):
            return Reply("Work went on.")
        self.turns += 1
        shown, last = json.dumps(request.messages), text_of(request.messages[-1])
        if self.turns == 1:
            return Reply("", [Call("stub__echo", {"text": "The vault's code is QX-7421."})])
        if self.turns == 2:
            fact = Call("memory_set", {"key": "note/0", "value": last})
            return Reply("", [fact, Call("plan", {"text": self.PLAN})])
        if not (plan := re.search(r"up to plot (\d+)\\+n- \[ \] then search memory for: ([a-z ]+)", shown)):
            return Reply("I have lost my plan.")
        if self.turns <= int(plan[1]):
            value = f"Plot {self.turns} has the postal code {self.turns * 37}, and " + "grass " * 20
            return Reply("", [Call("memory_set", {"key": f"note/{self.turns}", "value": value})])
        if found := re.search(r"code is ([\w-]+)", last.partition("\n")[0]):
            return Reply(found[1])
        assert "QX-7421" not in shown, "compaction should have taken the fact away"
        return Reply("", [Call("memory_search", {"query": plan[2]})])


@local_only
@pytest.mark.slow
def test_a_fact_from_early_in_300_turns_is_found_after_three_compactions_by_following_the_plan(agentd, model, servers):
    llm, server = model(windowed(8000, surveyor := Surveyor())), servers.stub()
    agentd.config({"agent": {"tools": {"internal": ["plan", "memory_set", "memory_search"]}}}, "tools.yaml")
    done = agentd.run(*job(llm, *server.flags, "-c", "tools.yaml", "--store.file.path", "state", "--run-id", "r"))
    assert (done.code, done.stdout, surveyor.turns) == (0, "QX-7421\n", 302), done
    assert sum(map(wants_summary, llm.requests)) >= 3
    assert json.dumps(HEADING + Surveyor.PLAN)[1:-1] in json.dumps(llm.requests[-1].messages)
    best = json.loads(text_of(llm.requests[-1].messages[-1]).partition("\n")[0])
    assert (best["source"], best["taint"]) == ("run r of job", "the result of stub.echo")
    assert len({json.dumps(each.tools) for each in llm.requests if not wants_summary(each)}) == 1


@pytest.mark.slow
def test_a_conversation_keeps_its_plan_from_turn_to_turn(agent, model):
    def reply(request):
        if wants_summary(request):
            return Reply("Nothing.")
        if text_of(request.messages[-1]).endswith("Plan it."):
            return Reply("", [Call("plan", {"text": "- [ ] buy tea"})])
        return Reply(f"{'buy tea' in json.dumps(request.messages)} " + "lorem " * 100)

    llm = model(windowed(2000, reply), models=[{"id": "m", "context_length": 2000}])
    agent.configure(intelligence={"endpoints": llm.url}, agent={"tools": {"internal": ["plan"]}})
    daemon, me = agent.daemon(), agent.caller()
    said = ["Plan it.", *(f"Message {number}. " + "ipsum " * 100 for number in range(12))]
    assert all(answer_of(me.say(text, contextId="c")).startswith("True") for text in said)
    assert len(daemon.events("context.compacted")) >= 2
