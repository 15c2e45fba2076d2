"""Which of a model's endpoints get its token or its identity."""

import json

import pytest

from agentd.runtime.effects.endpoints import endpoints_of
from tests.support.settings import loaded, scratch_folder, write  # noqa: F401

A, B, HERE = "https://a.example/v1", "https://b.example/v1", "http://127.0.0.1:8080/v1"
KEY, OWN = "{{secret:KEY}}", "{{secret:OWN}}"
TOKEN, GOOGLE = {"token": KEY}, {"auth": {"kind": "google"}}
VERTEX = [f"https://{region}-aiplatform.googleapis.com/v1/endpoints/openapi" for region in ("us-east5", "europe-west1")]


def load(**intelligence):
    file = write("a.json", json.dumps({"intelligence": {"model": "m"} | intelligence}))
    return loaded("--instruction", "Go.", "-c", file, KEY="the-shared-key", OWN="a-key-of-its-own")


def sharing(model, shared):
    return [model.access_to(each) == shared for each in model.endpoints]


@pytest.mark.parametrize(
    ("access", "endpoints", "given", "warned"),
    [
        (TOKEN, [A, B], [True, False], ["b.example"]),
        (TOKEN, [A, B, f"{A}/responses"], [True, False, True], ["b.example"]),
        (TOKEN, [A, HERE], [True, False], []),
        (TOKEN, [{"url": A, "token": OWN}, B], [False, True], []),
        (GOOGLE, VERTEX, [True, True], []),
        (GOOGLE, [A, *VERTEX], [False, True, True], ["a.example"]),
        (GOOGLE, [A, B], [True, False], ["b.example"]),
    ],
)
def test_no_other_provider_is_sent_it(access, endpoints, given, warned):
    found = load(endpoints=endpoints, models={"small": "s"}, **access)
    default, shared = found.settings.intelligence, found.settings.intelligence.access_to()
    assert sharing(default, shared) == sharing(default.named()["small"], shared) == given
    assert [sharing(default.with_only(each), shared) for each in default.endpoints] == [[each] for each in given]
    assert [each.partition("is not sent to ")[2].partition(",")[0] for each in found.warnings] == warned


def test_a_header_that_is_a_credential_is_for_one_host_too():
    headers = {"api-key": KEY, "x-title": "clerk"}
    found = load(endpoints=[A, B, {"url": B, "headers": {"Api-Key": OWN}}], headers=headers, models={"small": "s"})
    sent = [(each.headers.get("api-key"), each.headers["x-title"]) for each in endpoints_of(found.settings)]
    assert sent == [("the-shared-key", "clerk"), (None, "clerk"), ("a-key-of-its-own", "clerk")] * 2
    assert [each.partition(",")[0] for each in found.warnings] == [
        "intelligence.headers.api-key is not sent to b.example"
    ]


def test_a_named_models_token_is_for_one_host_too():
    models = {"other": {"endpoints": [A, B], "token": OWN}}
    other = load(endpoints=A, token=KEY, models=models).settings.intelligence.named()["other"]
    assert sharing(other, other.access_to()) == [True, False]
