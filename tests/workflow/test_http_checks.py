import json

import pytest

from tests.support.flows import chain
from tests.support.settings import problem, settings, write
from tests.support.settings import scratch_folder as scratch_folder


def config(url, **fields):
    step = {"kind": "http", "url": url, **fields}
    document = {"vars": {"base": "http://localhost:8080"}, "workflows": [chain(step)]}
    return "-c", write("agent.json", json.dumps(document))


PRIVATE = [
    "http://127.0.0.1:8080/a",
    "http://127.1/",
    "HTTP://LocalHost./",
    "http://app.localhost/",
    "http://[::1]/",
    "http://[::ffff:10.0.0.1]/",
    "https://192.168.1.5/{{inputs.path}}",
    "http://localhost:{{inputs.port}}/",
    "{{config.base}}/a",
]


@pytest.mark.parametrize("url", PRIVATE)
def test_a_private_address_is_refused_at_the_start_unless_it_is_allowed(url):
    assert "private or loopback address. Set allow_private" in problem(*config(url))
    assert settings(*config(url, allow_private=True)).workflows


@pytest.mark.parametrize(
    "url",
    [
        "https://localhost.example/",
        "https://host.example/127.0.0.1",
        "http://8.8.8.8/",
        "http://{{inputs.host}}/",
        "http://[{{inputs.address}}]/",
        "{{inputs.url}}",
        "CEL:'http://' + inputs.host",
    ],
)
def test_an_address_that_may_be_public_is_left_to_the_run(url):
    assert settings(*config(url)).workflows


@pytest.mark.parametrize(
    ("url", "headers", "message"),
    [
        ("https:///a", {}, "needs a host"),
        ("https://host.example:99999/", {}, "a port from 1 to 65535"),
        ("https://[host/", {}, "needs a host"),
        ("https://host.example/", {"X Who": "me"}, "is not a name for a header"),
        ("https://host.example/", {"X-Who": "Zoë {{inputs.name}}"}, "printable ASCII"),
    ],
)
def test_a_request_that_could_never_be_sent_is_refused_at_the_start(url, headers, message):
    assert message in problem(*config(url, headers=headers))
