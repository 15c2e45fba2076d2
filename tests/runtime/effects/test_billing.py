"""What a call costs: by the provider's own word, by `pricing`, or by the price list."""

import time
from datetime import UTC, datetime

import genai_prices
import pytest
from genai_prices.data_snapshot import get_snapshot

from agentd.base.messages import Usage, User
from agentd.base.prices import DAY, Listing, Prices, Product, Tokens
from agentd.runtime.effects.billing import MOST_UNPRICED
from agentd.runtime.effects.price_lookup import look_up
from agentd.runtime.effects.providers import _DOMAINS, provider_of
from agentd.testing import Call, Raw, Reply
from tests.support.durable import agent, chain
from tests.support.models import Caller, choice, endpoint, error, stream

pytest_plugins = "tests.support.durable"

MIDNIGHT = datetime(2027, 1, 1, tzinfo=UTC).timestamp()
PRICES = Prices(3, 15, 0.3, 3.75, 6)
THINK = {"kind": "think", "prompt": "Think."}


def configure(site, script, **intelligence):
    llm = site.with_model(script)
    site.configure(intelligence=site.settings["intelligence"] | intelligence)
    return llm


@pytest.mark.slow
@pytest.mark.parametrize("provider", ["anthropic", "openai", "google", "deepseek", "mistral"])
def test_a_listing_prices_a_call_as_the_library_does(provider):
    checked = 0
    for model in get_snapshot().find_provider(None, provider, None).models:
        listing = look_up(Product(provider, "", model.id, (("service_tier", "flex"),)), MIDNIGHT)
        for size, hour in [(1000, 2), (1000, 20), (100_000, 8)] if listing.periods else ():
            tokens, at = Tokens(4 * size, 500, size, 2 * size, size), MIDNIGHT + hour * 3600
            usage = genai_prices.Usage(
                input_tokens=4 * size,
                output_tokens=500,
                cache_read_tokens=size,
                cache_write_tokens=2 * size,
                cache_write_1h_tokens=size,
            )
            theirs = genai_prices.calc_price(
                usage,
                model.id,
                provider_id=provider,
                genai_request_timestamp=datetime.fromtimestamp(at, UTC),
                price_context={"service_tier": "flex"},
            )
            assert listing.cost_of(tokens, at) == pytest.approx(float(theirs.total_price)), model.id
            checked += 1
    assert checked > 10


@pytest.mark.parametrize(
    ("url", "model", "is_known"),
    [
        ("https://api.cerebras.ai/v1", "gpt-oss-120b", True),
        ("https://llm.example/v1", "gpt-5.4", False),
        ("https://api.openai.com/v1", "no-such-model", False),
    ],
)
def test_a_model_is_known_only_at_a_host_that_sells_it(url, model, is_known):
    assert (look_up(Product("", url, model), MIDNIGHT) != Listing()) == is_known


def test_providers_are_named_as_the_library_names_them():
    for name, domains in _DOMAINS.items():
        for domain in domains:
            assert (
                provider_of(url := f"https://{domain}/v1") == get_snapshot().find_provider(None, None, url).id == name
            )
    assert provider_of("https://api.openai.com.example/v1") == provider_of("https://notopenrouter.ai") == ""


@pytest.mark.parametrize(
    ("said", "provider", "cost"),
    [
        ({"cost": 0.95, "cost_details": {"upstream_inference_cost": 0.9}, "is_byok": False}, "", 0.95),
        ({"cost": 0.05, "cost_details": {"upstream_inference_cost": 1}, "is_byok": True}, "", 1.05),
        ({"cost": {"total_cost": 0.25}}, "", 0.25),
        ({"cost_in_usd_ticks": 37_756_000}, "", 0.0037756),
        ({"cost": 0}, "openrouter", 0),
        *(({"cost": junk}, "", 3) for junk in (0, -1, True, "1", None, [], 1e300)),
        ({"cost": 0.05, "is_byok": True}, "", 3),
        ({"cost_in_usd_ticks": 10**400}, "", 3),
    ],
)
def test_a_cost_that_the_provider_reports_outranks_the_prices(model, said, provider, cost):
    usage = {"prompt_tokens": 1_000_000, "completion_tokens": 0} | said
    server = model([stream(choice("stop", content="ok"), {"usage": usage})])
    assert Caller(endpoint(server.url, prices=PRICES, provider=provider)).ask().usage.cost == cost


@pytest.mark.parametrize(
    ("by_lifetime", "params", "cost"),
    [
        ({"ephemeral_5m_input_tokens": 0, "ephemeral_1h_input_tokens": 100_000}, {}, 0.6),
        ({"ephemeral_5m_input_tokens": 60_000, "ephemeral_1h_input_tokens": 40_000}, {}, 0.465),
        (None, {"cache_control": {"type": "ephemeral", "ttl": "1h"}}, 0.6),
        (None, {}, 0.375),
    ],
)
def test_a_cache_write_costs_by_how_long_it_is_kept(model, by_lifetime, params, cost):
    usage = {"cache_creation_input_tokens": 100_000, "cache_creation": by_lifetime}
    message = {"type": "message", "content": [{"type": "text", "text": "ok"}], "stop_reason": "end_turn"}
    server = model([Raw(message | {"usage": usage})])
    assert Caller(endpoint(server.url, params=params, dialect="anthropic", prices=PRICES)).ask().usage.cost == cost


@pytest.mark.parametrize(("chosen", "outcome"), [(None, "Overflow"), (100_000, "Reply")])
def test_the_lists_window_counts_unless_the_operator_gave_one(model, chosen, outcome):
    caller = Caller(endpoint(model(["ok"]).url, context_window=chosen))
    caller.clients[0].listed_windows = {"m": 4000}
    assert type(caller.ask([User("word " * 4000)])).__name__ == outcome


def test_a_sum_says_how_much_its_cost_leaves_out():
    priced, unpriced = Usage(10, 1, cost=2), Usage(100, 10)
    assert [(each.cost, each.unpriced) for each in (Usage() + priced, unpriced + unpriced)] == [(2, 0), (None, 220)]
    mixed = priced + unpriced + priced
    assert (mixed.cost, mixed.unpriced, (mixed - unpriced).unpriced) == (4, 110, 0)


@pytest.mark.slow
def test_a_known_model_is_priced_and_compacted_by_the_list_with_no_settings(site):
    big = Reply("", [Call("memory_get", {"key": "k"})], usage=(190_000, 1000), cached_tokens=100_000)
    configure(site, [big, "Done.", "Done."], provider="anthropic", model="claude-haiku-4-5")
    site.configure(chain("w", agent("Work."), start="once"))
    job = site.job()
    listing = look_up(Product("anthropic", "", "claude-haiku-4-5"), time.time() // DAY * DAY)
    first = job.events("model.result")[0]
    assert first["cost"] == listing.cost_of(Tokens(190_000, 1000, 100_000), time.time()) > 0
    assert (first["provider"], first["workflow"]) == ("anthropic", "w")
    assert job.events("model.overflow")[0]["room"] == listing.window * 0.8


@pytest.mark.slow
@pytest.mark.parametrize("start", ["manual", "once"], ids=["a daemon", "a job"])
def test_a_limit_on_cost_stops_a_model_that_is_not_listed(site, start):
    llm = configure(site, lambda _: "ok", provider="anthropic", budget={"windows": {"per": "day", "cost": 5}})
    site.configure(chain("w", THINK, start=start))
    ended = site.job()
    assert (ended.code, len(llm.requests)) == (2, 0)
    assert "no price is known for scripted at anthropic" in ended.stderr


@pytest.mark.slow
@pytest.mark.limit("Replies with no price, under a limit on cost")
def test_a_model_whose_replies_keep_lacking_a_price_is_stopped_under_a_limit_on_cost(site):
    llm = configure(site, lambda _: "ok", provider="openrouter")
    site.configure(chain("w", *[THINK] * 5, start="once"), limits={"run": {"cost": 1}})
    job = site.job()
    assert (job.status, len(llm.requests)) == ("exhausted_cost", MOST_UNPRICED)
    assert len(job.events("model.unpriced", level="warn")) == MOST_UNPRICED


@pytest.mark.slow
def test_a_price_that_is_unknown_is_shown_so_beside_those_that_are_known(site):
    configure(site, lambda _: "ok", pricing={"input": 1000, "output": 0}, models={"other": "small"})
    site.configure(chain("w", THINK, THINK | {"model": "other"}, start="once"))
    assert site.job().events("proc.exit", cost=0.1, unpriced_tokens=110)
    assert "0.1000 + unknown" in site.text("list")
    assert "cost 0.1000 + unknown" in site.agentd.run("status", "-c", site.config).stdout
    by_model = {each["name"]: (each["cost"], each["unpriced_calls"]) for each in site.runs("usage", "--by", "model")}
    assert by_model == {"scripted": (0.1, 0), "small": (None, 1)}


@pytest.mark.slow
def test_the_doctor_tries_each_named_model_and_looks_for_its_price(site):
    def script(request):
        return error(401) if request.body["model"] == "small" else "OK"

    configure(site, script, provider="anthropic", model="claude-haiku-4-5", models={"cheap": "small"})
    site.configure(chain("w", THINK), limits={"run": {"cost": 1}})
    said = " ".join(site.agentd.run("doctor", "-c", site.config).stdout.split())
    assert "Correct intelligence.models.cheap.token" in said
    assert "no price is known for small at anthropic" in said
    assert "no price is known for claude" not in said
