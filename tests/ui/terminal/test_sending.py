import pytest

from agentd.runtime.access import Unreachable

pytestmark = pytest.mark.anyio


async def test_a_message_whose_answer_was_lost_is_kept_and_runs_once_when_sent_again(me, sit_down, monkeypatch):
    async with sit_down() as person:
        post = (client := person.app.session.client)._post

        async def lose_the_answer(path, body, headers):
            answer = await post(path, body, headers)
            if body["op"] != "composer.send":
                return answer
            monkeypatch.undo()
            raise Unreachable("it did not answer")

        monkeypatch.setattr(client, "_post", lose_the_answer)
        await person.begin("just once")
        await person.sees("it will not run twice")
        assert person.typed == "just once"
        await person.press("enter")
        await person.say("and more")
        await person.sees("Heard: and more")
        tasks = me.command("conversation.get", id=person.app.chat.conversation.id)["tasks"]
        assert [task["text"] for task in tasks] == ["just once", "and more"]


async def test_lines_that_come_in_a_burst_keep_their_order_and_their_conversations(me, sit_down):
    async with sit_down() as person:
        await person.paste("/new")
        keys = "enter", *"ax", "backspace", "ctrl+j", "b", "enter", "c", "enter", *"/new", "enter", "d", "enter"
        await person.press(*keys)
        await person.sees("Heard: d")
        latest = (me.command("conversation.get", id=each["id"]) for each in me.command("conversation.list", limit=2))
        assert sorted([task["text"] for task in each["tasks"]] for each in latest) == [["a\nb", "c"], ["d"]]
