import pytest
from msgspec.structs import asdict
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes as conventions

from agentd.base.prices import Tokens
from agentd.models.witness import Witness
from agentd.runtime.effects.providers import provider_of
from agentd.telemetry.gen_ai import chat_attributes
from tests.support.models import endpoint

REQUEST = {"model": "m", "stream": True, "max_completion_tokens": 50, "seed": 7, "top_p": 1, "stop": "END"}
NAMES = {"id": "r1", "model": "m-2027"}


def told(events=(), url="https://api.openai.com/v1", tokens=None):
    witness = Witness(endpoint(url, provider=provider_of(url)), REQUEST, wants_json=True)
    for event in events:
        witness.hear(event)
    return chat_attributes(asdict(witness.account(tokens)), {"ending": "cut", "calls": 0})


@pytest.mark.parametrize(
    ("host", "name"),
    [
        ("api.anthropic.com", "anthropic"),
        ("mine.openai.azure.com", "azure.ai.openai"),
        ("generativelanguage.googleapis.com", "gcp.gemini"),
        ("aiplatform.googleapis.com", "gcp.vertex_ai"),
        ("api.mistral.ai", "mistral_ai"),
        ("api.x.ai", "x_ai"),
        ("api.groq.com", "groq"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*Moved to the:DeprecationWarning")
def test_a_provider_has_the_name_that_the_conventions_give_it(host, name):
    assert told(url=f"https://{host}/v1")["gen_ai.provider.name"] == conventions.GenAiProviderNameValues(name).value


def test_every_attribute_is_one_of_the_conventions():
    assert {name for name in told() if not name.startswith("server.")} <= set(map(str, vars(conventions).values()))


@pytest.mark.parametrize(
    "events",
    [
        [NAMES | {"choices": []}, {"usage": {"completion_tokens_details": {"reasoning_tokens": 9}}}],
        [{"response": NAMES | {"usage": {"output_tokens_details": {"reasoning_tokens": 9}}}}],
        [{"message": NAMES}, {"usage": {"output_tokens_details": {"thinking_tokens": 9}}}],
        [
            None,
            [1],
            {"id": 5, "model": [], "usage": 3},
            NAMES,
            {"usage": {"output_tokens_details": {"thinking_tokens": 9}}},
        ],
    ],
    ids=["openai", "responses", "anthropic", "garbled"],
)
def test_a_call_tells_its_options_and_what_its_reply_said_of_itself(events):
    expected = {
        "server.port": 443,
        "gen_ai.request.max_tokens": 50,
        "gen_ai.request.seed": 7,
        "gen_ai.request.stop_sequences": ("END",),
        "gen_ai.output.type": "json",
        "gen_ai.response.id": "r1",
        "gen_ai.response.model": "m-2027",
        "gen_ai.response.finish_reasons": ["length"],
        "gen_ai.usage.reasoning.output_tokens": 9,
        "gen_ai.usage.cache_creation.input_tokens": 30,
    }
    assert told(events, tokens=Tokens(100, 10, 60, 30)).items() >= expected.items()
