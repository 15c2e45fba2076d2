"""`agentd.connect`, to a real daemon by its config and by its listener."""

import pytest
from pydantic import BaseModel

import agentd
from agentd import Answer, Approve, Denied, Unreachable
from tests.support.durable import chain, wait
from tests.support.listening import TOKENS, Listening

SUM = {"type": "object", "properties": {"cents": {"type": "integer"}}, "required": ["cents"]}


class Sum(BaseModel):
    cents: int


def giving(output, name, *steps, **fields):
    workflow = chain(name, *steps, **fields)
    [*_, last] = workflow["steps"].values()
    last["output"] = output
    return workflow


WORKFLOWS = (
    giving("{{inputs}}", "echo", inputs={"schema": {"type": "object"}}),
    giving("{{steps.s1.output}}", "asks", {"kind": "human", "question": "How much?", "schema": SUM}),
    chain("waits", wait("go")),
)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Listening(tmp_path_factory.mktemp("site")) as site:
        site.configure(*WORKFLOWS)
        site.listen(bearer="{{secret:OPERATOR}}")
        site.daemon()
        yield site


@pytest.fixture(params=["config", "listener"])
def target(request, site):
    if request.param == "config":
        return {"target": site.config}
    return {"target": site.url, "bearer": site.agentd.env["OPERATOR"]}


@pytest.fixture
def client(target):
    return agentd.connect(**target)


def test_a_run_is_started_waited_for_followed_and_listed(client):
    run = client.start("echo", {"cents": 5})
    result = client.wait(run, output_type=Sum)
    assert (result.unwrap(), result.run_id, result.exit_code) == (Sum(cents=5), run, 0)
    events = list(client.follow(run))
    assert [events[0].type, events[-1].text] == ["run.started", 'run completed: {"cents":5}']
    assert [(each.id, each.status) for each in client.runs(workflow="echo", limit=1)] == [(run, "completed")]


def test_an_output_of_another_type_is_no_success(client):
    result = client.wait(client.start("echo", {"cents": "many"}), output_type=Sum)
    assert (result.status, result.output, result.exit_code) == ("unverified", None, 3)
    assert "cents: Input should be a valid integer" in result.error and '"many"' in result.error


def test_a_key_starts_one_run_and_is_refused_with_other_inputs(client, request):
    key = request.node.name
    assert client.start("echo", {"n": 1}, key=key) == client.start("echo", {"n": 1}, key=key)
    with pytest.raises(Denied, match="other arguments"):
        client.start("echo", {"n": 2}, key=key)


def test_a_waiting_result_has_its_requests_and_a_bad_answer_leaves_one_open(client):
    run = client.start("asks")
    waiting = client.wait(run, on_request=lambda request: None)
    assert (waiting.status, [each.question for each in waiting.requests]) == ("waiting", ["How much?"])
    with pytest.raises(Denied, match="needs a value"):
        client.wait(run, on_request=lambda request: Approve())
    assert waiting.requests[0] in client.requests()
    client.decide(waiting.requests[0], Answer(Sum(cents=7)))
    assert client.wait(run).output == {"cents": 7}


def test_a_request_that_another_decides_meanwhile_is_no_error(client):
    def too_late(request):
        client.decide(request.id, Answer({"cents": 1}))
        return Answer({"cents": 2})

    assert client.wait(client.start("asks"), on_request=too_late).output == {"cents": 1}


def test_a_run_outlasts_a_timeout_and_is_cancelled_retried_and_signalled(client):
    run = client.start("waits")
    with pytest.raises(TimeoutError):
        client.wait(run, timeout=0.05)
    assert next(client.follow(run)).type == "run.started"
    client.cancel(run)
    assert client.wait(run).status == "cancelled"
    client.retry(run)
    assert client.signal("go", run_id=run) == [run]
    assert client.wait(run).status == "completed"
    with pytest.raises(Denied, match="cannot be retried"):
        client.retry(run)


@pytest.mark.anyio
async def test_the_async_client_and_the_blocking_one_work_within_a_loop(target, client):
    async def answer(request):
        return Answer({"cents": 3})

    awaited = agentd.aconnect(**target)
    run = await awaited.start("asks")
    assert (await awaited.wait(run, on_request=answer, output_type=Sum)).output == Sum(cents=3)
    assert [each async for each in awaited.follow(run)] == list(client.follow(run))


def test_what_the_daemon_refuses_is_denied(client, site):
    with pytest.raises(Denied, match="Did you mean 'echo'"):
        client.start("ehco")
    with pytest.raises(Denied, match="no run has the id"):
        client.wait("none")
    with pytest.raises(Denied):
        agentd.connect(site.url, bearer="wrong").runs()


@pytest.mark.slow
def test_nothing_is_queued_with_no_daemon_up_and_a_follower_outlasts_a_restart(tmp_path):
    (folder := tmp_path / ("too-long-for-a-socket" * 5)).mkdir()
    with Listening(folder) as site:
        site.configure(*WORKFLOWS)
        for client in agentd.connect(site.config), agentd.connect(site.url):
            with pytest.raises(Unreachable):
                client.start("echo")
        client, daemon = agentd.connect(site.config), site.daemon()
        events = client.follow(run := client.start("waits"))
        next(each for each in events if each.text == "wait for the signal go")
        daemon.kill()
        site.daemon()
        client.signal("go", run_id=run)
        assert [each.text for each in events][-1] == "run completed"
        assert len(client.runs()) == 1


@pytest.mark.slow
def test_a_client_finds_a_daemon_that_starts_later_with_its_store_elsewhere(tmp_path, monkeypatch):
    with Listening(tmp_path) as site:
        site.configure(*WORKFLOWS, store={})
        monkeypatch.setenv("HOME", site.agentd.env["HOME"])
        monkeypatch.delenv("XDG_STATE_HOME", raising=False)
        client = agentd.connect(site.config)
        site.daemon("--store.file.path", tmp_path / "elsewhere")
        assert client.wait(client.start("echo")).status == "completed"


@pytest.mark.slow
def test_a_user_waits_for_its_own_run_and_no_other(tmp_path):
    with Listening(tmp_path) as site:
        site.configure(*WORKFLOWS)
        site.with_principals(grants=["asks"])
        site.daemon()
        user, other = (agentd.connect(site.url, bearer=TOKENS[name]) for name in ("user", "other"))
        run = user.start("asks")
        assert user.wait(run, on_request=lambda request: Answer({"cents": 1})).output == {"cents": 1}
        with pytest.raises(Denied, match="no run has the id"):
            other.wait(run)
