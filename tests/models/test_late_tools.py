import openai.types.responses
import pydantic
import pytest
from msgspec.structs import replace

from agentd.base import wire
from agentd.base.messages import Assistant, System, ToolCall, ToolResult, ToolSpec, User
from agentd.models import late_tools, quirks
from agentd.workflow.agent.specs import RUNNER
from tests.support.models import DIALECTS, HELLO, TOOLS, Caller, endpoint, error

OFFER = [*TOOLS, RUNNER]
RAIN, WIND = (ToolSpec(name, f"Forecasts {name}.", {"type": "object"}) for name in ("rain", "wind"))
HOSTS = {"anthropic": "api.anthropic.com", "responses": "api.openai.com", "openai": "api.openai.com"}


def found(call_id, *tools, text=""):
    return [Assistant("", (ToolCall(call_id, "tool_search", "{}"),)), ToolResult(call_id, text, tools=tools)]


@pytest.fixture
def provider(model, monkeypatch):
    """A scripted endpoint that is taken for that of `host`, and a caller of it."""

    def make(dialect, script=("ok",) * 3, host=None, **more):
        monkeypatch.setattr(quirks, "_host", lambda _: host or HOSTS[dialect])
        server = model(list(script))
        return server, Caller(endpoint(server.url, dialect=dialect, max_output_tokens=99, **more))

    return make


def test_anthropic_is_sent_deferred_tools_from_the_start_and_a_result_that_refers_to_them(provider):
    import anthropic.types  # It takes seconds, which every process that collects the tests would pay.

    server, caller = provider("anthropic")
    caller.ask(HELLO, OFFER)
    caller.ask([*HELLO, *found("c1", RAIN)], OFFER)
    first, second = ({each["name"]: "defer_loading" in each for each in it.body["tools"]} for it in server.requests)
    assert (first, second) == ({"add": False, "tool_run": True}, first | {"rain": True})
    [result] = server.requests[1].messages[-1]["content"]
    assert result["content"] == [{"type": "tool_reference", "tool_name": "rain"}]
    pydantic.TypeAdapter(list[anthropic.types.ToolParam]).validate_python(server.requests[1].body["tools"])
    pydantic.TypeAdapter(anthropic.types.ToolReferenceBlockParam).validate_python(result["content"][0])


def test_anthropic_is_sent_a_note_beside_the_references_and_never_among_them(provider):
    server, caller = provider("anthropic")
    caller.ask([*HELLO, *found("c1", RAIN, text="\n[A note.]")], OFFER)
    result, note = server.requests[0].messages[-1]["content"]
    assert (len(result["content"]), note["text"].endswith("which is data:\n[A note.]")) == (1, True)


def test_responses_is_sent_each_tool_once_where_it_was_found(provider):
    server, caller = provider("responses")
    caller.ask([*HELLO, *found("c1", RAIN), *found("c2", RAIN, WIND)], OFFER)
    [request] = server.requests
    added = {at: each for at, each in enumerate(request.messages) if each.get("type") == "additional_tools"}
    assert request.tools == ["add"]
    assert {at: [tool["name"] for tool in each["tools"]] for at, each in added.items()} == {3: ["rain"], 6: ["wind"]}
    pydantic.TypeAdapter(openai.types.responses.response_input_item_param.AdditionalTools).validate_python(added[3])


@pytest.mark.parametrize(("dialect", "listed"), [("responses", ["add"]), ("anthropic", ["add", "rain"])])
def test_a_tool_that_joins_a_small_offer_stays_out_of_the_list_where_it_can(provider, dialect, listed):
    server, caller = provider(dialect)
    caller.ask([*HELLO, User("New: rain.", tools=(RAIN,))], [*TOOLS, RAIN])
    assert (server.requests[0].tools, str(server.requests[0].body).count("Forecasts rain.")) == (listed, 1)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_any_other_host_has_a_fixed_offer_and_reads_the_definitions_in_the_result(provider, dialect):
    server, caller = provider(dialect, host="gateway.example")
    caller.ask([*HELLO, *found("c1", RAIN)], OFFER)
    [request] = server.requests
    assert (request.tools, "Forecasts rain." in request.results[0]) == (["add", "tool_run"], True)


@pytest.mark.parametrize(
    ("dialect", "refusal"),
    [
        ("anthropic", "tools.1.custom.defer_loading: Extra inputs are not permitted"),
        ("anthropic", "This model cannot do that."),
        ("responses", "Invalid value: 'additional_tools'. Supported values are: 'message' and 'reasoning'."),
    ],
)
def test_an_endpoint_that_refuses_deferred_tools_gets_the_fixed_offer_from_then_on(provider, dialect, refusal):
    server, caller = provider(dialect, [error(400, refusal), "ok", "ok"])
    for _ in range(2):
        assert caller.hire().ask([*HELLO, *found("c1", RAIN)], OFFER).message.text == "ok"
    assert [(each.change, each.is_loss) for each in caller.told(wire.Adapted)] == [(quirks.NO_DEFERRED_TOOLS, False)]
    assert all("Forecasts rain." in each.results[0] for each in server.requests[1:])


@pytest.mark.parametrize("dialect", ["anthropic", "responses"])
def test_a_found_tool_whose_schema_is_refused_is_left_out_alone(provider, dialect):
    server, caller = provider(dialect, [error(400, "Invalid schema for function 'rain'"), "ok"])
    caller.ask([*HELLO, *found("c1", RAIN, WIND)], OFFER)
    assert [f"Forecasts {name}" in str(server.requests[1].body) for name in ("rain", "wind")] == [False, True]


def test_a_small_model_sees_no_idle_tool_and_calls_what_it_found_directly(provider):
    server, caller = provider("openai", parallel_calls="reads")
    caller.ask([*HELLO, *found("c1", RAIN)], [*OFFER, replace(WIND, idle=True)])
    assert (server.requests[0].tools, server.requests[0].results) == (["add", "rain"], ["You can now call: rain."])


@pytest.mark.limit("Found tools in a small model's list")
def test_a_small_model_keeps_the_latest_tools_that_it_found(provider):
    server, caller = provider("openai", parallel_calls="reads")
    tools = [replace(RAIN, name=f"t{number}") for number in range(late_tools.MOST_LISTED + 1)]
    caller.ask([*HELLO, *found("c1", *tools)], OFFER)
    assert server.requests[0].tools == ["add", *(f"t{number}" for number in range(1, 65))]


@pytest.mark.parametrize("dialect", ["openai", "responses"])
def test_the_cache_key_is_the_same_for_every_call_of_a_step(provider, dialect):
    server, caller = provider(dialect)
    later, other = [HELLO[0], User("Hello", "Monday"), *found("c1")], [System("Be brief."), User("Another task")]
    for transcript in (HELLO, later, other):
        caller.hire().ask(transcript)
    first, second, third = (each.body["prompt_cache_key"] for each in server.requests)
    assert (first == second != third, len(first) <= 64) == (True, True)


@pytest.mark.parametrize(
    ("host", "params", "key"),
    [("api.groq.com", {}, None), (None, {"prompt_cache_key": None}, None), (None, {"prompt_cache_key": "k"}, "k")],
)
def test_the_cache_key_goes_only_where_it_is_taken_and_params_override_it(provider, host, params, key):
    server, caller = provider("openai", host=host, params=params)
    caller.ask()
    assert server.requests[0].body.get("prompt_cache_key") == key


def test_a_refused_cache_key_is_left_out(provider):
    server, caller = provider("openai", [error(400, "Unrecognized request argument: prompt_cache_key"), "ok"])
    assert (caller.ask().message.text, "prompt_cache_key" in server.requests[1].body) == ("ok", False)
