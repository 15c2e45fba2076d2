"""Named models: what each inherits, and which calls go to it."""

import json
import signal

import pytest

from agentd.base import outcomes
from agentd.base.messages import Assistant, ToolCall, Usage
from agentd.runtime.effects.worker_pool import briefing
from agentd.testing import ScriptedModel
from tests.support import durable
from tests.support.flows import HANG, Flow, chain
from tests.support.models import error
from tests.support.settings import problem, scratch_folder, settings, write  # noqa: F401

pytest_plugins = "tests.support.durable"

A, B = "https://a.example/v1", "https://b.example/v1"
KEYS = {"KEY": "key-of-the-default", "HEADER": "header-of-the-default", "OWN": "key-of-its-own"}
DEFAULT = {
    "endpoints": A,
    "model": "large",
    "token": "{{secret:KEY}}",
    "headers": {"x-api-key": "{{secret:HEADER}}"},
    "params": {"temperature": 0, "seed": 1},
    "timeout": "7s",
    "context_window": 9000,
    "pricing": {"input": 1, "output": 2},
}
THINK = {"kind": "think", "prompt": "Think."}
AGENT = {"kind": "agent", "instruction": "Work."}


def config(named, step=THINK, agent=None, **intelligence):
    whole = {"intelligence": DEFAULT | {"models": {"other": named}} | intelligence, "workflows": [chain(step)]}
    return "-c", write("agentd.json", json.dumps(whole | {"agent": agent or {}}))


def reading(number, text=""):
    return Assistant(text, (ToolCall(f"c{number}", "box__read", f'{{"page": {number}}}'),))


def endpoints(named, **intelligence):
    return briefing(settings(*config(named, **intelligence), **KEYS), "other").endpoints


def test_a_name_alone_inherits_all_but_what_describes_the_other_model():
    [it] = endpoints("small")
    assert (it.url, it.model, it.timeout, it.params) == (A, "small", 7, DEFAULT["params"])
    assert it.headers == {"authorization": "Bearer key-of-the-default", "x-api-key": "header-of-the-default"}
    assert (it.prices, it.context_window) == (None, None)


def test_the_same_model_with_other_params_keeps_its_prices_and_its_window():
    [it] = endpoints({"params": {"seed": None}, "timeout": "9s"})
    assert (it.model, it.params, it.timeout) == ("large", {"temperature": 0, "seed": None}, 9)
    assert (it.prices.output, it.context_window) == (2, 9000)


def test_a_named_model_outranks_the_endpoint_that_it_inherits():
    own = {"url": A, "model": "huge", "pricing": {"input": 9, "output": 9}, "params": {"seed": 5}}
    [it] = endpoints({"model": "small", "params": {"seed": 6}, "token": "{{secret:OWN}}"}, endpoints=[own])
    assert (it.model, it.prices, it.params["seed"]) == ("small", None, 6)
    assert it.headers["authorization"] == "Bearer key-of-its-own"


@pytest.mark.parametrize(
    ("url", "inherits"),
    [(f"{A}/responses", True), (B, False), ("https://a.example:8443/v1", False), ("https://x.a.example/v1", False)],
)
def test_credentials_are_inherited_only_on_the_same_host(url, inherits):
    [it] = endpoints({"endpoints": url}, dialect="anthropic")
    assert (KEYS["KEY"] in repr(it), KEYS["HEADER"] in repr(it)) == (inherits, inherits)
    assert it.dialect != "anthropic"


def test_a_host_that_has_its_own_token_does_not_get_the_shared_one():
    [it] = endpoints({"endpoints": B}, endpoints=[A, {"url": B, "token": "{{secret:OWN}}"}])
    assert it.headers["authorization"] == "Bearer key-of-its-own"


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"step": THINK | {"model": "othre"}}, "model: intelligence.models has no 'othre'. Did you mean"),
        ({"agent": {"compaction_model": "x"}}, "agent.compaction_model: intelligence.models has no 'x'"),
        (
            {"named": {"token": "{{secret:OWN}}"}, "endpoints": [A, {"url": B, "token": "{{secret:OWN}}"}]},
            "other.token: would go to several hosts",
        ),
        ({"endpoints": [], "step": THINK | {"model": "other"}}, "needs endpoints"),
        ({"named": {"endpoints": B}, "endpoints": []}, "no model endpoint"),
        ({"named": {"modle": "small"}}, "unknown key"),
        ({"models": {"a/b": "small"}}, "is not a name for a model"),
        ({"budget": {"windows": {"per": "day"}}}, "needs tokens or cost"),
        ({"budget": {"windows": {"per": "day", "cost": 1}, "on_exhausted": "degrade"}}, "needs degrade_to"),
        ({"budget": {"degrade_to": "other"}}, "would do nothing"),
        ({"budget": {"windows": {"per": "day", "cost": 1, "workflow": "mian"}}}, "no workflow is named 'mian'"),
        (
            {"named": {"endpoints": "http://127.0.0.1:1/v1"}, "budget": {"windows": {"per": "day", "cost": 1}}},
            "cost: needs intelligence.models.other.pricing",
        ),
    ],
)
def test_a_mistake_is_named(changes, words):
    assert words in problem(*config(**{"named": "small"} | changes), **KEYS)


@pytest.mark.parametrize(
    "step",
    [THINK, AGENT, {"kind": "summarize", "input": "Text."}]
    + [AGENT | {"kind": "subagent", "mode": mode} for mode in ("sync", "async", "warm")],
)
def test_a_step_calls_the_model_that_it_names_also_after_a_crash(step):
    flow = Flow(chain(step | {"model": "cheap"}), replies=[HANG, "ok"]).crash().go()
    assert ([each.model for each in flow.work], flow.ended.status) == (["cheap", "cheap"], "completed")


@pytest.mark.parametrize(("agent", "called"), [({}, "strong"), ({"subagent_model": "cheap"}, "cheap")])
def test_an_agents_subagent_has_its_model_unless_the_settings_name_another(agent, called):
    delegates = Assistant("", (ToolCall("1", "subagent_run", '{"instruction": "Help."}'),))
    flow = Flow(chain(AGENT | {"model": "strong"}), replies=[delegates, "helped", "done"], agent=agent)
    assert [each.model for each in flow.work] == ["strong", called, "strong"]


@pytest.mark.parametrize("fits", [True, False])
def test_a_summary_goes_to_the_model_for_compaction_and_to_the_agents_if_it_does_not_fit(fits):
    rounds = [each for n in range(12) for each in (reading(n, "word " * 400), n)]
    replies = [*rounds, outcomes.Overflow(8000, 3000), *[outcomes.Overflow(2400, 500)] * (not fits), "Summary.", "done"]
    flow = Flow(chain(AGENT), replies=replies, agent={"compaction_model": "cheap"})
    assert flow.ended.status == "completed"
    assert [each.model for each in flow.work[25:]] == ["cheap", *[""] * (not fits), ""]


def growing(by, is_cached, cost=None):
    for turn in range(1, 500):
        yield outcomes.Reply(reading(turn), Usage(turn * by, 200, (turn - 1) * by * is_cached, cost))
        yield turn
    yield "done"


@pytest.mark.slow
@pytest.mark.limit("Tokens in a run that has no `limits.tokens`")
@pytest.mark.parametrize(
    ("by", "is_cached", "limits", "status", "calls"),
    [
        (3000, True, {}, "completed", 500),
        (3000, False, {}, "completed", 500),
        (50_000, False, {}, "exhausted_tokens", 100),
        (50_000, True, {}, "exhausted_tokens", 100),
        (3000, True, {"tokens": 2_000_000}, "exhausted_tokens", 36),
        (50_000, True, {"tokens": 10**10}, "completed", 500),
    ],
    ids=[
        "healthy",
        "no reads reported",
        "a runaway with none",
        "runaway",
        "a chosen limit counts all",
        "a chosen limit replaces the default",
    ],
)
def test_the_default_limit_on_tokens_leaves_out_cache_reads(by, is_cached, limits, status, calls):
    flow = Flow(chain(AGENT, limits=limits), replies=growing(by, is_cached))
    assert (flow.ended.status, flow.ended.steps) == (status, calls)


def test_a_prompt_that_is_billed_in_full_at_each_call_counts_in_full():
    flow = Flow(chain(AGENT), replies=growing(3000, is_cached=False, cost=0.1))
    assert (flow.ended.status, flow.ended.steps) == ("exhausted_tokens", 58)


@pytest.mark.slow
def test_each_model_has_its_own_credential_and_its_own_outage(site):
    is_down = [True]
    main = site.with_model(lambda _: "main")
    other = site.enter_context(ScriptedModel(lambda _: error(401) if is_down else "other"))
    named = {"token": "{{secret:KEY}}", "models": {"cheap": {"endpoints": other.url, "model": "small"}}}
    site.configure(
        durable.chain("usual", THINK),
        durable.chain("thrifty", THINK | {"model": "cheap"}),
        intelligence=site.settings["intelligence"] | named,
    )
    daemon, parked = site.daemon(env=KEYS), site.start("thrifty")
    daemon.wait_for("outage.start", dependency="model:cheap")
    assert site.ending(site.start("usual"))["output"] == "main"
    assert "needs the model cheap" in site.text("list")
    is_down.clear()
    assert site.ending(parked)["output"] == "other"
    assert KEYS["KEY"] in repr(main.requests[0].headers)
    assert not any(KEYS["KEY"] in repr(each.headers) for each in other.requests)
    assert other.requests[-1].body["model"] == "small"


@pytest.mark.slow
@pytest.mark.parametrize("how", ["reload", "restart"])
def test_a_raised_budget_wakes_the_runs_that_wait(site, how):
    def allow(cost):
        budget = {"windows": {"per": "month", "cost": cost}}
        site.configure(
            intelligence=site.settings["intelligence"] | {"pricing": {"input": 10_000, "output": 0}, "budget": budget}
        )

    site.with_model(lambda _: "ok")
    site.configure(durable.chain("w", THINK, THINK))
    allow(1)
    daemon, run = site.daemon(), site.start("w")
    daemon.wait_for("budget.wait")
    allow(2)
    if how == "reload":
        daemon.signal(signal.SIGHUP)
    else:
        daemon.kill()
        site.daemon()
    assert site.ending(run)["status"] == "completed"
