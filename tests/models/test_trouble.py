"""Which failures of a model call a run can wait out, and for how long it is told to."""

import pytest

from agentd.base.outages import Trouble
from agentd.models.failover import Failover
from agentd.testing import Raw
from tests.support.models import HELLO, TOOLS, Caller, endpoint, error


def ask(caller, *, probes=False):
    """One call of a run that can park."""

    def hear(frame):
        if hasattr(frame, "place"):
            caller.breakers.hear(caller.endpoints, frame)

    routes = (caller.breakers.probes if probes else caller.breakers.routes)(caller.endpoints)
    failover = Failover(caller.clients, hear, caller.wait, lambda: caller.now)
    return failover.complete(HELLO, TOOLS, routes, "foresee", can_park=True)


def coded(code):
    return Raw({"error": {"code": code}}, status=429)


@pytest.mark.parametrize(
    ("answer", "trouble", "requests"),
    [
        (error(503), Trouble("busy"), 5),
        (error(529), Trouble("busy"), 5),
        (error(429, **{"retry-after": "2"}), Trouble("busy", 2), 5),
        (error(429, **{"retry-after": "180"}), Trouble("busy", 180), 1),
        (error(402, **{"retry-after": "30"}), Trouble("busy", 30), 1),
        (error(429, "Please retry after 20 seconds."), Trouble("busy", 20), 1),
        (error(429, "Please try again in 1m2s."), Trouble("busy", 62), 1),
        (error(429, "Please try again in 1h2m3.5s."), Trouble("busy", 3723.5), 1),
        (error(503, "Try again in 2 minutes."), Trouble("busy", 120), 1),
        (error(429, "Please try again in 250ms."), Trouble("busy", 0.25), 5),
        (error(429, "Try again in 5 strides."), Trouble("busy"), 5),
        (error(500), Trouble("erratic"), 5),
        (error(401), Trouble("account"), 1),
        (error(402), Trouble("account"), 1),
        (coded("credit_balance_exhausted"), Trouble("account"), 1),
        (coded("project_spend_limit_exceeded"), Trouble("account"), 1),
        (coded("organization_usage_limit_exceeded"), Trouble("account"), 1),
        (coded("enforced_spend_limit_reached"), Trouble("account"), 1),
        (error(429, "It has used all available credits or reached its monthly spending limit."), Trouble("account"), 1),
        (error(400), None, 1),
        (error(404), None, 1),
        (error(503, **{"x-should-retry": "false"}), None, 1),
        (Raw({"error": {"code": "tool_use_failed"}}, status=400), None, 5),
    ],
)
def test_an_error_says_whether_a_wait_can_mend_it(model, answer, trouble, requests):
    server = model(lambda _: answer)
    assert (ask(Caller(endpoint(server.url))).trouble, len(server.requests)) == (trouble, requests)


@pytest.mark.parametrize(
    ("answers", "trouble"),
    [
        ([error(429, **{"retry-after": "180"}), error(429, **{"retry-after": "60"})], Trouble("busy", 60)),
        ([error(401), error(503)], Trouble("busy")),
        ([error(404), error(401)], Trouble("account")),
        ([error(400), error(503)], Trouble("erratic")),
    ],
)
def test_a_call_waits_for_whichever_endpoint_may_be_back_first(model, answers, trouble):
    servers = [model(lambda _, answer=answer: answer) for answer in answers]
    assert ask(Caller(*(endpoint(each.url) for each in servers))).trouble == trouble


def test_a_probe_is_one_attempt_and_spares_an_endpoint_that_asked_for_longer(model):
    limited, down = model(lambda _: error(429, **{"retry-after": "180"})), model(lambda _: error(503))
    caller = Caller(endpoint(limited.url), endpoint(down.url))
    ask(caller)
    ask(caller, probes=True)
    assert (len(limited.requests), len(down.requests)) == (1, 6)
    caller.wait(180)
    ask(caller, probes=True)
    assert (len(limited.requests), len(down.requests)) == (2, 7)
