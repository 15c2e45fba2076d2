from types import SimpleNamespace

import pytest

from agentd.base.authorized import Authorized
from agentd.base.effects import AskModel, CallPeer, CallTool, ReadResource, StartRun, only
from agentd.base.events import Requested, Resolved
from agentd.base.messages import Usage
from agentd.base.outcomes import Deferred, Failure, NeedsApproval, Reply, Tool
from agentd.base.redaction import Redactor
from agentd.journal.journal import Journal
from agentd.journal.sqlite import SqliteStore
from agentd.runtime.effects.authorize import authorize
from agentd.runtime.runs.budget import Budget
from agentd.runtime.settings.intelligence import BudgetSettings
from agentd.tools.call_policy import CallPolicy
from agentd.tools.settings import ToolPolicy
from tests.support.flows import Flow, chain, tool
from tests.support.world import TOOLS, now

PAY = Tool("box", "pay", "", {"type": "object", "required": ["amount"]})
SERVERS = {
    "box": SimpleNamespace(server=SimpleNamespace(tags={}), has_connected=True, tools=TOOLS | {"pay": PAY}),
    "late": SimpleNamespace(has_connected=False, tools={}),
}
REDACTOR = Redactor([("KEY", "a-long-secret")])


def policy(approve=(), **tools):
    return CallPolicy(SERVERS, ToolPolicy(**tools), approve, REDACTOR)


def budget(**limits):
    journal = now(Journal.open(SqliteStore()))
    return Budget(journal, BudgetSettings.model_validate(limits))


def call(name, arguments=None, **fields):
    return CallTool("box", name, arguments or {}, "key", **fields)


@pytest.mark.parametrize(
    ("effect", "reason"),
    [
        (CallTool("gone", "read", {}, "key"), "No MCP server is named 'gone'"),
        (CallTool("late", "read", {}, "key"), "late is down"),
        (call("raed"), "has no tool named 'raed'"),
        (call("put"), "box.put is not among the tools"),
        (call("send", grant=(only("box", "read"),)), "box.send is not among the tools"),
        (ReadResource("box", "a://b", (only("box", "read"),)), "box.resource_read is not among the tools"),
        (call("send", {"text": REDACTOR.with_markers("a-long-secret")}), "stands for a secret"),
        (call("pay", chosen=True), "do not fit the tool"),
        (call("pay", chosen=True, approved=True), "do not fit the tool"),
    ],
)
def test_a_call_that_fails_a_check_is_refused_and_nobody_is_asked(effect, reason):
    verdict = authorize(effect, policy(("all",), deny=["box.put"]), None, 0)
    assert verdict.error == "refused"
    assert reason in verdict.text


@pytest.mark.parametrize(
    "make",
    [
        lambda **fields: call("send", **fields),
        lambda **fields: CallPeer("peer", "send", "key", **fields),
        lambda **fields: StartRun("other", {}, **fields),
    ],
)
def test_only_what_a_model_chose_and_nobody_approved_waits_for_approval(make):
    strict = policy(("destructive",))
    assert authorize(make(chosen=True), strict, None, 0) == NeedsApproval()
    for effect, settings in (make(), strict), (make(chosen=True, approved=True), strict), (make(chosen=True), policy()):
        assert authorize(effect, settings, None, 0).effect is effect


def test_a_spent_budget_holds_back_model_calls_alone_until_its_window_ends():
    spent = budget(windows=[{"per": "hour", "tokens": 10}])
    spent.charge("", Usage(10), 0)
    assert authorize(AskModel(()), policy(), spent, 1) == Deferred(3600)
    assert isinstance(authorize(AskModel(()), policy(), spent, 3600), Authorized)
    assert isinstance(authorize(call("send"), policy(), spent, 1), Authorized)


def test_a_proof_cannot_be_made_by_hand():
    with pytest.raises(TypeError, match="abstract"):
        Authorized()


def test_a_past_run_shows_what_other_settings_would_have_held_back():
    think = {"kind": "think", "prompt": "Think."}
    flow = Flow(chain(tool("read"), think, tool("send"), think), replies=["read", "one", "sent", "two"])
    assert flow.ended.status == "completed"

    def held_back(settings, tokens):
        found = {}
        for record in flow.records:
            match record.event:
                case Requested(key, effect):
                    verdict = authorize(effect, settings, tokens, record.at)
                    if not isinstance(verdict, Authorized):
                        found[key.partition("/")[0]] = verdict
                case Resolved(_, Reply(usage=usage)):
                    tokens.charge("", usage, record.at)
        return found

    assert held_back(policy(), budget()) == {}
    stricter = held_back(policy(read_only=True), budget(lifetime_tokens=1))
    assert list(stricter) == ["s3", "s4"]
    assert stricter["s3"].text == "box.send is not among the tools that may be used here."
    assert stricter["s4"] == Failure("exhausted_tokens", "the lifetime budget of 1 tokens is spent")
