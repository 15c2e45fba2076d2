from tests.support.flows import run


def asking():
    """A run that asks for an hour, and the token of its link."""
    settings = {"interface": {"public_url": "https://clerk.example"}, "agent": {"approval_timeout": "1h"}}
    flow = run({"kind": "human", "question": "Ship?"}, **settings)
    [((run_id, key), request)] = flow.questions
    return flow, flow.supervisor.instance.links.url(run_id, key, request).rpartition("/")[2]


def test_a_link_works_until_its_request_expires():
    flow, token = asking()
    assert flow.after(3599).supervisor.instance.links.find(token)
    assert flow.after(1).supervisor.instance.links.find(token) is None


def test_a_link_that_expired_while_agentd_was_down_is_dead_before_its_run_wakes():
    flow, token = asking()
    assert flow.crash(down=3599).supervisor.instance.links.find(token)
    assert flow.crash(down=1).supervisor.instance.links.find(token) is None
    assert flow.questions
