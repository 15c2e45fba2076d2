import pytest

from tests.support.piloting import AS_TEXT, HOSTILE

pytestmark = pytest.mark.anyio


@pytest.mark.slow
async def test_it_opens_on_chat_in_the_latest_conversation_and_follows_its_principal(shared, me, sit_down):
    me.say("an older one")
    me.say("the latest one")
    async with sit_down() as person:
        assert "an older one" not in await person.sees("Heard: the latest one")
        assert (person.app.title, person.app.focused) == ("Chat", person.app.chat.composer)
        shared.caller("user").say("another's")
        await person.press(*"hi", "enter")
        await person.sees("Heard: the latest one", "Heard: hi")
        me.say("from elsewhere")
        assert "Heard: hi" not in await person.sees("Heard: from elsewhere")
        await person.say("/new")
        await person.sees("Send a message to begin.", "/fork", "@haiku")


@pytest.mark.slow
async def test_a_reply_streams_in_every_client_until_it_is_cancelled(sit_down):
    async with sit_down(size=(200, 60)) as person:
        await person.begin("slow")
        await person.sees("first more more", "working")
    async with sit_down(size=(200, 60)) as person:
        words = (await person.sees("first more more")).count("more")
        await person.until(lambda: person.screen.count("more") > words + 5)
        await person.say("/cancel")
        await person.sees("cancelled by operator", "first more")


async def test_calls_show_as_they_happen_and_a_failure_says_why(sit_down):
    async with sit_down(size=(100, 40)) as person:
        await person.begin("work")
        await person.sees("Looking closely.", "✓ bank.look  for=x", "◆ bank.pay  for=rent")
        await person.click("bank.look")
        await person.sees('"for": "x"', "bank.look  completed")
        await person.begin("broken")
        await person.sees("✗ ", "the model is on fire")


@pytest.mark.slow
async def test_each_prefix_completes_and_does_its_work(shared, me, sit_down):
    there = me.say("about tea")["contextId"]
    async with sit_down(size=(100, 40)) as person:
        await person.say("/new")
        await person.press(*"$mo")
        await person.sees("$model  scripted")
        await person.press("tab", *"$nope @h")
        await person.sees("Writes [b]haiku.")
        await person.press("enter", "enter")
        await person.sees("Heard: scripted $nope @haiku", "Use 17 syllables.")
        await person.press(*"/lo", "tab", "enter")
        await person.sees("> /looks", "✓ bank.look  for=z")
        await person.press(*"#tea", "tab")
        assert person.typed == f"#{there} "
        await person.say("and milk")
        await person.sees("Heard: about tea", "Heard: and milk")
        await person.press("up")
        assert person.typed == f"#{there} and milk"


async def test_commands_answer_above_the_composer(me, sit_down):
    async with sit_down() as person:
        await person.say("/pause")
        await person.say("/status")
        await person.sees("State     paused")
        await person.say("/resume")
        await person.sees("Resumed.")
        assert not me.command("status")["paused"]
        await person.say("/help")
        await person.sees("@skill", "Ctrl-T")
        await person.press("escape")
        await person.no_longer_sees("Ctrl-T")
        await person.say("/quit")
        assert person.app.return_code == 0


@pytest.mark.parametrize(
    ("role", "line", "why"),
    [
        ("operator", "/stauts now", "Did you mean '/status'?"),
        ("operator", "#nothing here", "No task or conversation has the id 'nothing'"),
        ("observer", "/pause", "The role observer may not use /pause."),
        ("observer", "hello", "The role observer may not use message.send."),
    ],
)
async def test_a_line_that_is_refused_comes_back_with_the_reason(sit_down, role, line, why):
    async with sit_down(role) as person:
        await person.say(line)
        await person.sees(why)
        assert person.typed == line


@pytest.mark.slow
async def test_earlier_turns_are_fetched_as_they_are_scrolled_to_and_new_ones_leave_the_view_alone(me, sit_down):
    for number in range(35):
        me.say(f"turn {number}.", contextId="long")
    async with sit_down(size=(80, 50)) as person:
        await person.sees("Heard: turn 34.")
        assert len(person.app.chat.conversation.tasks) < 35
        await person.press(*"$tok")
        await person.sees("$tokens  3850")
        await person.press("ctrl+c")
        while "Heard: turn 0." not in person.screen:
            await person.press("pageup")
        top = person.screen.splitlines()[:10]
        me.say("one more", contextId="long")
        await person.until(lambda: len(person.app.chat.conversation.tasks) == 36)
        await person.pilot.pause(0)
        assert [line[:70] for line in person.screen.splitlines()[:10]] == [line[:70] for line in top]


@pytest.mark.slow
async def test_hostile_text_is_text_on_every_screen(me, sit_down):
    me.say(f"hostile {HOSTILE}", wait=False)
    async with sit_down(size=(260, 70)) as person:

        async def check(times):
            await person.until(lambda: person.screen.count(AS_TEXT) >= times)
            styles = [each.style for strip in person.app.screen._compositor.render_strips() for each in strip]
            assert not any(style and style.link for style in styles)
            assert person.screen.replace("\n", "").isprintable()

        await person.sees("Allow bank.pay?", f"for: {AS_TEXT}")
        await check(times=2)
        await person.press("tab", "y", "enter")
        await person.sees("Question")
        await person.press("escape", "ctrl+o")
        await person.paste(HOSTILE)
        await check(times=5)
        await person.press("f4")
        await person.sees("Transcript of")
        await check(times=2)
        await person.press("f5")
        await person.sees("Subagents · ")
        await check(times=2)
        await person.press("f6")
        await person.sees("Feed", "[red]r[/red] [/] \\u001b")
        await check(times=0)
