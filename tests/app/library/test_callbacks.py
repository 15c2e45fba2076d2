"""`on_event`, `on_request`, and the requests of a result."""

import asyncio
import multiprocessing
import threading

import psutil
import pytest

from agentd import Answer, Approve, Denied, Incomplete, Reject, arun, run
from agentd.app.library.decisions import arguments_of
from agentd.testing import Call, Hang
from tests.app.library.test_local_tools import telling
from tests.app.test_api import alive

pytestmark = pytest.mark.usefixtures("forked_supervisors")


@pytest.fixture
def bank(model):
    """The options of an agent that makes these payments, each of which needs approval, and the amounts paid."""
    paid = []

    def pay(cents: int) -> str:
        paid.append(cents)
        return f"paid {cents}"

    def options(*amounts, **settings):
        endpoint = model(telling(*(Call("local__pay", {"cents": each}) for each in amounts)))
        return {"intelligence": endpoint.url, "tools": [pay], "settings": {"agent.approve": "all"} | settings}

    options.paid = paid
    return options


def test_each_call_is_approved_corrected_or_rejected_in_the_callers_thread(bank):
    decisions, threads = {1: True, 2: Approve({"cents": 20}), 3: Reject("too much"), 4: False}, set()

    def decide(request):
        threads.add(threading.current_thread())
        return decisions[request.arguments["cents"]]

    events = []
    result = run("Pay.", on_request=decide, on_event=events.append, **bank(1, 2, 3, 4))
    assert (bank.paid, threads) == ([1, 20], {threading.current_thread()})
    assert "too much" in result.output
    assert [events[0].type, events[-1].type, events[-1].run_id] == ["run.started", "run.ended", result.run_id]
    assert 'call local.pay {"cents":20}' in [each.text for each in events]
    assert any(each.text.startswith("approved by on_request") for each in events)


@pytest.mark.anyio
async def test_an_async_callback_answers_a_question(model):
    async def answer(request):
        await asyncio.sleep(0)
        return Answer(f"Blue, as to: {request.question}")

    endpoint = model(telling(Call("ask_human", {"question": "Which colour?"})))
    assert "Blue, as to: Which colour?" in (await arun("Ask.", intelligence=endpoint.url, on_request=answer)).output


@pytest.mark.slow
@pytest.mark.parametrize("at_first", [{}, {"on_request": lambda request: None}], ids=["no callback", "left open"])
def test_a_waiting_result_has_its_requests_and_the_same_id_goes_on(bank, tmp_path, at_first):
    options = bank(5, **{"store.file.path": tmp_path}) | {"run_id": "r1"}
    waiting = run("Pay.", **options, **at_first)
    [request] = waiting.requests
    assert (waiting.status, request.tool, request.arguments, bank.paid) == ("waiting", "local.pay", {"cents": 5}, [])
    with pytest.raises(Incomplete, match="waiting"):
        waiting.unwrap()
    done = run("Pay.", on_request=lambda again: again.id == request.id, **options)
    assert (done.unwrap(), done.requests, bank.paid) == ("paid 5", [], [5])


@pytest.mark.slow
def test_a_correction_that_does_not_fit_raises_and_nothing_is_called(bank):
    with pytest.raises(Denied, match="on_request: the correction does not fit"):
        run("Pay.", on_request=lambda request: Approve({"cents": "lots"}), **bank(1))
    assert bank.paid == []


@pytest.mark.parametrize("wrong", ["no", 1, {"approve": False}, Approve])
def test_nothing_approves_merely_by_being_true(wrong):
    with pytest.raises(TypeError, match="a decision is"):
        arguments_of(wrong)


@pytest.mark.slow
@pytest.mark.anyio
async def test_a_request_that_expires_cancels_its_callback(bank):
    async def never(request):
        await asyncio.Future()

    result = await arun("Pay.", on_request=never, **bank(1, **{"agent.approval_timeout": "200ms"}))
    assert (result.status, bank.paid) == ("partial", [])


@pytest.mark.slow
@pytest.mark.anyio
@pytest.mark.parametrize(("callback", "is_async"), [("on_event", False), ("on_request", False), ("on_request", True)])
async def test_what_a_callback_raises_ends_the_run_and_reaches_the_caller(bank, callback, is_async):
    before, started = set(psutil.Process().children(recursive=True)), set()

    def fail(_):
        started.update(set(psutil.Process().children(recursive=True)) - before)
        raise LookupError("mine")

    options = {"on_request": lambda _: asyncio.Future()} | bank(1) | {callback: fail}
    with pytest.raises(LookupError, match="mine"):
        await arun("Pay.", **options) if is_async else run("Pay.", **options)
    assert started and not alive(started) and not bank.paid


@pytest.mark.slow
def test_a_fork_of_the_host_does_not_keep_an_interrupted_run_alive(model):
    forks = multiprocessing.get_context("fork")
    fork = forks.Process(target=threading.Event().wait)

    def interrupt(event):
        fork.start()
        raise KeyboardInterrupt

    try:
        with pytest.raises(KeyboardInterrupt):
            run("Wait.", intelligence=model([Hang()]).url, on_event=interrupt)
        assert fork.is_alive()
    finally:
        fork.kill()
        fork.join()
