"""Pausing and resuming, through the service. `shop.serve()` again is a restart."""

import asyncio
import time

import pytest

from agentd.base.outcomes import Decision
from agentd.serve.service import BadRequest, CallFailed, Returned
from tests.support.modules import approving, rejecting

pytest_plugins = "tests.support.modules"
pytestmark = pytest.mark.anyio

MAIL = """
    @node
    def main(to: str = "Ada"):
        draft = step(did, "draft")
        interrupt("mail::send", "Send it?", draft)
        return step(did, "send")
"""


async def resumed(shop, source):
    """What `main` returns once it has paused, and been approved after a restart."""
    paused = await shop.serve(source).call("main", {})
    return (await shop.serve().resume(approving(paused))).value


@pytest.mark.parametrize("words", [("", ""), ("async ", "await ")], ids=["sync", "async"])
async def test_a_node_pauses_at_each_interrupt_and_no_step_runs_twice(shop, words):
    service = shop.serve(
        """
        {0}def work(what):
            return did(what)
        @node
        {0}def main(count: int):
            return [({1}step(work, n), interrupt("ask", f"{{n}}?", [n])) for n in range(count)]
        """.format(*words)
    )
    first = await service.call("main", {"count": 2})
    assert [(each.effect, each.message, each.data) for each in first.interrupts] == [("ask", "0?", [0])]
    second = await service.resume(approving(first, "a"))
    with pytest.raises(BadRequest, match="has been used"):
        await service.resume(approving(first, "a"))
    assert await shop.serve().resume(approving(second, False)) == Returned([[0, "a"], [1, False]])
    assert shop.done == ["0", "1"]


async def test_a_rejection_fails_the_call_for_good(shop):
    paused = await (service := shop.serve(MAIL)).call("main", {})
    with pytest.raises(CallFailed, match=r"^mail::send was rejected$"):
        await service.resume(rejecting(paused))
    with pytest.raises(BadRequest, match="has been used"):
        await service.resume(approving(paused))
    assert shop.done == ["draft"]


async def test_a_node_may_catch_a_rejection_and_ask_again(shop):
    service = shop.serve("""
        @node
        def main():
            try:
                return interrupt("buy", "The dear one?")
            except Rejected:
                return interrupt("buy", "The cheap one?")
    """)
    second = await service.resume(rejecting(await service.call("main", {})))
    assert await service.resume(approving(second, "cheap")) == Returned("cheap")


@pytest.mark.parametrize(
    ("failing", "kind", "detail"),
    [
        ("raise Refused(status=404)", "Refused", "error.status"),
        ("open('absent')", "FileNotFoundError", "error.errno, error.filename"),
        ("{}['key']", "KeyError", "error.args"),
        ("__import__('subprocess').check_call('false')", "Exception", "type(error), error.returncode"),
        ("__import__('json').loads('{')", "ValueError", "type(error), error.pos"),
        ("b'\\xff'.decode()", "ValueError", "0"),
        ("raise type('Local', (LookupError,), {})('lost')", "LookupError", "0"),
        ("raise ValueError(object)", "ValueError", "0"),
    ],
)
async def test_a_step_that_raised_raises_the_same_on_resume(shop, failing, kind, detail):
    source = f"""
        class Refused(Exception):
            def __init__(self, status):
                super().__init__(f"HTTP {{status}}")
                self.status = status
        def fail():
            did("tried")
            {failing}
        @node
        def main():
            try:
                step(fail)
            except {kind} as error:
                return interrupt("retry", str(error), repr(({detail})))
    """
    assert await resumed(shop, source) is True
    assert shop.done == ["tried"]


@pytest.mark.parametrize(
    ("hint", "value"),
    [
        ("Parcel", "Parcel(1, {'a'})"),
        ("list[Order]", "[Order(on=datetime.date(2026, 2, 1))]"),
        ("tuple[int, str]", "1, 'a'"),
        ("dict[int, str]", "{1: 'a'}"),
        ("float", "3"),
        ("Any", "collections.OrderedDict(a=1)"),
        ("Any", "{'$blob': 'a' * 2000}"),
    ],
)
async def test_a_typed_step_gives_the_same_value_before_and_after_a_pause(shop, hint, value):
    source = f"""
        import collections, datetime, functools, pydantic
        @dataclass
        class Parcel:
            weight: int
            tags: set[str]
        class Order(pydantic.BaseModel):
            on: datetime.date
        def make(_) -> {hint}:
            return {value}
        @node
        def main():
            made = step(functools.partial(make, 0))
            interrupt("check", repr(made))
            return made == make(0)
    """
    assert await resumed(shop, source) is True


@pytest.mark.parametrize("value", ["object()", "(1, 2)", "{1: 2}", "float('nan')"])
async def test_a_step_whose_result_would_not_come_back_fails_before_anyone_is_asked(shop, value):
    service = shop.serve(f"@node\ndef main():\n step(lambda: {value})\n interrupt('a', 'b')")
    with pytest.raises(CallFailed, match="ran, but its result cannot be recorded"):
        await service.call("main", {})


async def test_a_step_may_be_given_what_is_not_data(shop):
    source = """
        loop = []
        loop.append(loop)
        def count(client, loop, name, items):
            return len(list(items))
        @node
        def main():
            return step(count, object(), loop, "\\udcff", items=iter("abc")), interrupt("a", "b")
    """
    assert await resumed(shop, source) == [3, True]


async def test_a_node_that_swallows_the_pause_still_pauses_and_takes_no_step(shop):
    service = shop.serve("""
        @node
        def main():
            for action in (lambda: interrupt("mail::send", "Send it?"), lambda: step(did, "send")):
                try:
                    action()
                except BaseException:
                    pass
            return "sent"
    """)
    paused = await service.call("main", {})
    assert shop.done == []
    assert (await service.resume(approving(paused)), shop.done) == (Returned("sent"), ["send"])


async def test_steps_and_interrupts_work_in_tasks(shop):
    source = """
        async def work(what):
            return did(what)
        async def ask():
            return interrupt("a", "b")
        @node
        async def main():
            both = await asyncio.gather(step(work, 1), step(work, 2))
            async with asyncio.TaskGroup() as group:
                answer = group.create_task(ask())
            return both, answer.result()
    """
    assert (await resumed(shop, source), shop.done) == ([[1, 2], True], ["1", "2"])


async def test_a_pause_that_could_never_be_resumed_fails_before_anyone_is_asked(shop):
    service = shop.serve("""
        @node
        async def main():
            try:
                await asyncio.wait_for(step(asyncio.sleep, 60), 0.001)
            except TimeoutError:
                interrupt("a", "b")
    """)
    with pytest.raises(CallFailed, match="cannot pause: it ran the step sleep, which is under way or was cancelled"):
        await service.call("main", {})


async def test_a_task_that_outlives_its_node_does_not_make_the_interrupt_usable_again(shop):
    service = shop.serve("""
        async def later():
            step(did, "later")
        @node
        async def main():
            interrupt("a", "b")
            main.task = asyncio.create_task(later())
    """)
    await service.resume(approving(paused := await service.call("main", {})))
    await asyncio.sleep(0)
    with pytest.raises(BadRequest, match="has been used"):
        await service.resume(approving(paused))
    assert shop.done == ["later"]


@pytest.mark.parametrize(
    ("old", "new", "error"),
    [
        ('step(did, "draft")', 'step(str, "draft")', "it ran the step did, and now it runs the step str"),
        ('"draft")', '"other")', "it ran the step did, with other arguments now"),
        ('step(did, "draft")', '"draft"', "it ran the step did, and now it asks for mail::send"),
        ("Send it?", "Burn it?", "it asked for mail::send, with other arguments now"),
        ("interrupt(", "(", "it asked for mail::send, and now it runs the step did"),
        ("interrupt(", "return (", "it asked for mail::send, and now it ends"),
        ("interrupt(", "absent(", r"now it ends \(NameError"),
        ("def main", "def other", "main is no longer served"),
        ("to: str", "whom: str", "no longer takes what it was called with"),
        ("@node", "def did(what) -> int: ...\n    @node", "no longer fits its return type"),
    ],
)
async def test_changed_code_is_named_and_the_pause_is_kept(shop, old, new, error):
    paused = await shop.serve(MAIL).call("main", {"to": "Bo"})
    with pytest.raises(CallFailed, match=error):
        await shop.serve(MAIL.replace(old, new)).resume(approving(paused))
    assert shop.done == ["draft"]
    assert await shop.serve(MAIL).resume(approving(paused)) == Returned("send")


async def test_a_forged_id_is_refused_and_does_not_spoil_the_real_one(shop):
    paused = await (service := shop.serve(MAIL)).call("main", {})
    real = paused.interrupts[0].id
    call, place, _ = real.split(".")
    for forged in ("", "é", call, f"{call}.0", f"{call}.{place}.{'0' * 32}", real[:-1], real[1:], f"../{real}"):
        with pytest.raises(BadRequest, match="not one that this server gave out"):
            await service.resume({forged: Decision("approved")})
    assert await service.resume(approving(paused)) == Returned("send")


async def test_a_pause_expires_and_is_forgotten_in_the_end(shop, monkeypatch):
    paused = await (service := shop.serve(MAIL)).call("main", {})
    began = time.time()
    for hours, cause in ((1.1, "it has expired"), (2.2, "not one that this server gave out")):
        monkeypatch.setattr(time, "time", lambda hours=hours: began + hours * 3600)
        await service.call("main", {})
        with pytest.raises(BadRequest, match=cause):
            await service.resume(approving(paused))
    assert "send" not in shop.done


async def test_of_many_resumes_at_once_one_runs(shop):
    paused = await (service := shop.serve(MAIL)).call("main", {})
    results = await asyncio.gather(*(service.resume(approving(paused)) for _ in range(8)), return_exceptions=True)
    assert [type(each) for each in results] == [Returned, *[BadRequest] * 7]
    assert shop.done == ["draft", "send"]


async def test_the_store_is_made_only_when_there_is_something_to_keep(shop):
    service = shop.serve(
        MAIL + "    @node\n    def quick(): step(did, 1)\n    @tool(read_only=True)\n    def look(): ..."
    )
    await service.call("quick", {})
    await service.call("look", {}, "key")
    with pytest.raises(BadRequest):
        await service.resume({"a.0.b": Decision("approved")})
    assert not shop.store.exists()
    await service.call("main", {})
    assert {each.stat().st_mode & 0o077 for each in (shop.store, *shop.store.iterdir())} == {0}


async def test_a_pause_that_cannot_be_kept_fails_even_if_the_node_catches_everything(shop):
    service = shop.serve("""
        @node
        def main():
            try:
                interrupt("a", "b")
            except BaseException:
                return step(did, "went on")
    """)
    shop.store.touch()
    with pytest.raises(CallFailed, match=r"cannot be used \(see --store\)"):
        await service.call("main", {})
    shop.store.unlink()
    assert (await service.call("main", {})).interrupts and shop.done == []
