import base64
import json

import pytest

import agentd as registry
from agentd.base import wire
from agentd.base.prices import Prices
from agentd.runtime.effects.endpoints import Breakers
from agentd.runtime.effects.worker_pool import briefing
from agentd.telemetry.log import Log
from agentd.testing import Call, Reply
from tests.support.chains import agent, chain
from tests.support.command import job
from tests.support.models import DIALECTS, ROUTES, endpoint, error
from tests.support.settings import JOB, problem, scratch_folder, settings, write  # noqa: F401

PRICES = {"input": 2, "output": 10, "cached_input": 0.5}
PRICED = [part for name, price in PRICES.items() for part in (f"--intelligence.pricing.{name}", price)]
SPENDER = Reply("", [Call("sleep", {"duration": "1ms"})], usage=(100_000, 1000), cached_tokens=80_000)


def resolved(url, *flags, **env):
    return briefing(settings("--instruction", "Work.", "--intelligence", url, *flags, **env)).endpoints


@pytest.mark.parametrize(
    ("url", "chosen", "base", "dialect"),
    [
        ("https://h/v1/", None, "https://h/v1", "openai"),
        ("https://h/v1/chat/completions/?version=1", None, "https://h/v1?version=1", "openai"),
        ("https://h/v1/responses", None, "https://h/v1", "responses"),
        ("https://h/odd/messages", None, "https://h/odd", "anthropic"),
        ("https://api.anthropic.com", None, "https://api.anthropic.com/v1", "anthropic"),
        ("https://api.anthropic.com/v1/chat/completions", None, "https://api.anthropic.com/v1", "openai"),
        ("https://h/anthropic", "anthropic", "https://h/anthropic/v1", "anthropic"),
        ("https://h/v1/chat/completions", "responses", "https://h/v1", "responses"),
    ],
)
def test_the_dialect_is_the_one_chosen_or_else_the_urls(url, chosen, base, dialect):
    [each] = resolved(url, *["--intelligence.dialect", chosen] * bool(chosen))
    assert (each.url, each.dialect, "anthropic-version" in each.headers) == (base, dialect, dialect == "anthropic")


def test_an_endpoints_own_settings_win():
    own = {
        "url": "https://b/v1",
        "params": {"top_p": None},
        "context_window": 8000,
        "pricing": {"input": 4, "output": 8},
    }
    shared = {"params": {"top_p": 1, "seed": 2}, "context_window": 9000, "pricing": PRICES}
    config = write("a.json", json.dumps({"intelligence": {"endpoints": ["https://a/v1", own], **shared}}))
    first, second = briefing(settings("--instruction", "Work.", "-c", config)).endpoints
    assert (first.context_window, first.prices) == (9000, Prices(2, 10, 0.5, 2.5, 4))
    assert (second.context_window, second.prices) == (8000, Prices(4, 8, 4, 5, 8))
    assert second.params == {"top_p": None, "seed": 2}


def test_only_one_call_at_a_time_probes_and_an_endpoint_that_hung_is_probed_seldom():
    now, both = [0], [endpoint("a"), endpoint("b")]
    breakers = Breakers(Log(lambda _: None), lambda: now[0])
    breakers.hear(both, wire.Outage(0, seconds_lost=100, retry_after=0))
    orders = []
    for now[0] in (999, 1000, 1001):
        orders.append([(route.place, route.breaker) for route in breakers.routes(both)])
    resting = [(1, "closed"), (0, "open")]
    assert orders == [resting, [(0, "probing"), (1, "closed")], resting]


@pytest.mark.slow
def test_a_run_fails_over_from_dialect_to_dialect_and_later_agents_skip_what_is_down(agentd, model, servers):
    server = servers.stub()
    write_it = [Reply("", [Call("stub__write", {"text": name})], reasoning="Hm.") for name in DIALECTS]
    models = [model([write_it[0], error(401)]), model([write_it[1], error(403)]), model([write_it[2], "One.", "Two."])]
    urls = [each.url + ROUTES[dialect] for each, dialect in zip(models, DIALECTS, strict=True)]
    config = {"intelligence": {"endpoints": urls}, "workflows": [chain("w", "once", agent(), agent())]}
    run = agentd.run("-c", agentd.config(config), *server.flags)
    assert (run.code, [len(each.requests) for each in models]) == (0, [2, 2, 3])
    assert [each["dialect"] for each in run.events("model.result")] == [*DIALECTS, "anthropic", "anthropic"]
    assert [each["endpoint"] for each in run.events("model.breaker", state="open")] == [each.url for each in models[:2]]
    assert all(f"wrote {name}" in json.dumps(models[2].requests[1].body) for name in DIALECTS)


@pytest.mark.slow
@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_tools_image_reaches_the_model_as_an_image_and_not_as_text(agentd, model, servers, dialect):
    data = base64.b64encode(b"\x89PNG\r\n\x1a\n" + bytes(200_000)).decode()
    listed = {"content": [{"type": "image", "mimeType": "image/png", "data": data}]}
    llm = model([Call("stub__reply", listed), "Seen."])
    assert agentd.run(*job(llm, *servers.stub().flags, "--intelligence.dialect", dialect)).code == 0
    request = llm.requests[1]
    assert (data in json.dumps(request.messages[-1]), request.results) == (True, ["[image/png, 195.3 KiB]"])


@pytest.mark.slow
def test_cost_is_told_at_the_exit_and_in_the_list_of_runs_and_stops_a_run_at_its_limit(agentd, model):
    llm, store = model(lambda _: SPENDER), ("--store.file.path", "state")
    run = agentd.run(*job(llm, *PRICED, *store, "--max-cost", "0.25"))
    spent = {"input_tokens": 300_000, "output_tokens": 3000, "cached_tokens": 240_000, "cost": 0.27}
    [end] = run.events("proc.exit", **spent)
    assert (run.code, end["status"], len(llm.requests)) == (7, "exhausted_cost", 3)
    assert "0.2700 was spent, and the limit is 0.2500" in end["error"]
    [listed] = json.loads(agentd.run("runs", "list", "--json", *store).stdout)
    assert spent.items() <= listed.items()
    headings, row, *_ = (line.split() for line in agentd.run("runs", "list", *store).stdout.splitlines())
    assert (headings[-3:], row[5:8]) == (["TOKENS", "CACHED", "COST"], ["303,000", "240,000", "0.2700"])


@pytest.mark.slow
def test_python_is_told_the_cost_and_without_prices_there_is_none(model):
    llm = model([SPENDER, "Done.", "Done."])
    priced = registry.run("Work.", intelligence=llm.url, settings={"intelligence.pricing": PRICES})
    assert (priced.usage.cached_tokens, priced.usage.cost) == (80_000, 0.0903)
    assert registry.run("Work.", intelligence=llm.url).usage.cost is None


def test_a_limit_on_cost_needs_prices_for_a_model_that_no_list_can_know():
    job = "--instruction", "Work.", "--intelligence", "http://127.0.0.1:1/v1"
    assert "needs intelligence.pricing" in problem(*job, "--max-cost", "1")
    config = write("w.json", json.dumps({"workflows": [chain("w", "once", agent(limits={"cost": 1}))]}))
    assert "limits.cost: needs intelligence.pricing" in problem(*job, "-c", config)


@pytest.mark.parametrize("amount", ["0", "nan", "inf", "$5", "0,5", "true"])
def test_a_limit_on_cost_is_a_number_above_zero(amount):
    assert "--max-cost" in problem(*JOB, *PRICED, f"--max-cost={amount}")
