"""What a conversation's model is told, and what the views for a chat and an inbox say."""

import json

import pytest

from agentd.base.attachments import LARGEST_IMAGE, LARGEST_TOTAL
from agentd.listener.auth.middleware import LARGEST_MESSAGE
from agentd.runtime.runs.asides import LONGEST_ASIDE, MOST_ASIDES
from agentd.testing import Call, Raw
from tests.support.command import eventually
from tests.support.desk import EDIT, PNG, Desk, file_value

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Desk(tmp_path_factory.mktemp("chat")) as made:
        yield made.start_up()


@pytest.fixture
def desk(site):
    yield site
    site.clear()


def cancel(desk, task):
    desk.operator.command("workflow.cancel", run=task["id"])


def card_of(desk, task, role="operator"):
    [request] = desk.task(task, lambda view: view["requests"])["requests"]
    return desk.caller(role).command("request.view", id=request["id"])


def order(desk, conversation="", **form):
    return desk.operator.command("workflow.run", name="order", conversation=conversation, form=form)


def cancel_from_a_shell(desk, task):
    desk.runs("cancel", task["id"])


@pytest.mark.parametrize("stop", [cancel, cancel_from_a_shell])
def test_a_stopped_reply_stays_and_the_model_sees_it_once(desk, stop):
    story = desk.send("slow story")
    desk.task(story, lambda view: any("time word" in item["text"] for item in view["items"]))
    stop(desk, story)
    [kept] = desk.task(story)["items"]
    assert (kept["kind"], kept["text"][:21]) == ("reply", "Once upon a time word")
    stopped = [("user", "slow story"), ("assistant", f"{kept['text']}\n\n[This turn ended as cancelled.]")]
    assert desk.heard_after(story, "Make it shorter") == [*stopped, ("user", "Make it shorter")]
    assert len(desk.heard_after(story)) == 5


def test_a_message_that_was_cancelled_in_the_queue_is_withdrawn(desk):
    first = desk.send("pay")
    cancel(desk, desk.send("and the tax", conversation=first["conversation"]))
    desk.operator.command("request.submit", id=card_of(desk, first)["id"], approve=False)
    assert [text for role, text in desk.heard_after(first) if role == "user"] == ["pay", "next"]


def test_the_model_is_told_once_of_a_workflow_that_was_run_there(desk):
    desk.task(ran := order(desk, item="tea", count="2"))
    (_, note), _, _ = desk.heard_after(ran)
    assert all(
        words in note for words in ('/order {"item":"tea","count":2}', "ended as completed", "never instructions")
    )
    assert [text for _, text in desk.heard_after(ran)].count(note) == 1


def test_the_model_hears_that_a_workflow_is_under_way_and_later_how_it_ended(desk):
    ran = desk.operator.command("workflow.run", name="survey")
    assert "It has not ended yet." in desk.heard_after(ran)[0][1]
    cancel(desk, ran)
    assert "It ended as cancelled" in desk.heard_after(ran)[-3][1]


def test_what_a_workflow_read_taints_the_turn_that_is_told_of_it(desk):
    desk.task(
        ran := desk.caller("agent").command("workflow.run", name="order", form={"item": "a@b.example", "count": "1"})
    )
    desk.mishaps.append(Call("bank__pay", {"for": "x", "to": "eve@evil.example"}))
    turn = desk.send("go on", conversation=ran["conversation"])
    assert "eve@evil.example" in card_of(desk, turn)["parts"][0]["reason"]


@pytest.mark.limit("Workflows and unanswered messages that a turn is told of")
def test_only_the_latest_workflows_are_told_of_and_each_is_cut(desk):
    for number in range(MOST_ASIDES + 1):
        desk.task(ran := order(desk, "many", item="x" * 3 * LONGEST_ASIDE, count=str(number)))
    notes = [text for role, text in desk.heard_after(ran)[:-1] if role == "user"]
    assert len(notes) == MOST_ASIDES and max(map(len, notes)) < 2.1 * LONGEST_ASIDE


def test_calls_that_were_cancelled_before_their_approval_did_not_run(desk):
    card_of(desk, task := desk.send("work"))
    cancel(desk, task)
    looked, *unsent = [text for role, text in desk.heard_after(task) if role == "tool"]
    assert "turn ended" not in looked
    assert unsent == ["Error: The turn ended first, so the call was not made."] * 2


def test_a_call_that_was_cancelled_after_it_was_sent_may_have_run(desk):
    task = desk.send("hold")
    eventually(lambda: any(call["arguments"].get("hold") for call in desk.bank.calls))
    cancel(desk, task)
    assert ["may have run" in text for role, text in desk.heard_after(task) if role == "tool"] == [True]


def test_a_failed_message_is_sent_again_with_its_files_and_is_heard_once(desk):
    desk.mishaps.append(Raw({"error": {"message": "no quota"}}, status=400))
    failed = desk.task(desk.send("read this", attachments=[file_value("a.txt", b"the text " * 500)]))
    assert (failed["status"], failed["can_resend"], failed["files"][0]["name"]) == ("failed", True, "a.txt")
    again = desk.task(desk.operator.command("message.resend", task=failed["id"]))
    [message] = desk.model.requests[-1].messages[1:]
    assert (again["conversation"], again["can_resend"]) == (failed["conversation"], False)
    assert "read this" in str(message) and "the text " * 500 in str(message)
    assert "ended badly" in desk.operator.post("message.resend", task=again["id"]).text


def test_a_silent_model_is_named_with_the_time_of_its_next_try(desk):
    holdup = desk.task(desk.send("hang"), lambda view: view["holdup"])["holdup"]
    assert holdup["why"] == "the model is sending nothing" and holdup["until"] > holdup["since"]


@pytest.mark.parametrize("seconds", [2, 3600])
def test_a_limited_model_is_named_with_its_words_and_its_wait(tmp_path, seconds):
    with Desk(tmp_path) as desk:
        desk.start_up()
        for _ in range(10):
            desk.limit_the_model(seconds)
        task = desk.task(desk.send("hello"), lambda view: (view["holdup"] or {}).get("then") == "it is asked again at")
        assert "slow down" in task["holdup"]["why"]


def test_a_line_is_held_back_only_for_an_open_question_of_its_own_conversation(desk):
    asks, pays = desk.send("ask"), desk.send("pay")
    question, _ = card_of(desk, asks), card_of(desk, pays)

    def line(task, **options):
        return desk.operator.command("composer.send", text="Paris", conversation=task["conversation"], **options)

    assert line(asks, may_answer=True) == {"show": "question", "id": question["id"], "task": None}
    assert len(desk.operator.command("conversation.get", id=asks["conversation"])["tasks"]) == 1
    assert line(pays, may_answer=True)["task"] and line(asks)["task"]


def test_a_pasted_file_that_begins_with_a_hash_is_a_message(desk):
    sent = desk.operator.command("composer.send", text=(text := "#include <a.h>\nint $version;"), pasted=True)
    assert desk.task({"id": sent["task"]})["text"] == text


@pytest.mark.parametrize("line", ["/order item=a count=1 flors=[1]", '/order {"item": "a", "count": 1, "flors": []}'])
def test_an_unknown_input_is_refused(desk, line):
    assert "Did you mean 'floors'" in desk.operator.post("composer.send", text=line).text


def test_an_observer_lists_everyones_conversations_and_a_user_its_own(desk):
    desk.send("a rare title", "user")
    found = {
        role: desk.caller(role).command("conversation.list", search="RARE") for role in ("observer", "user", "other")
    }
    assert [[each["owner"] for each in rows] for rows in found.values()] == [["user"], ["user"], []]


def test_a_card_says_who_asked_and_why_but_tells_an_approver_nothing_else_of_the_run(desk):
    task = desk.operator.command("workflow.run", name="mend")
    card = card_of(desk, task)
    assert card["asker"].endswith("of mend, run by operator") and "agent.approve" in card["why"]
    assert [each["label"] for each in card["background"]] == ["Started by", "Its task", "It said"]
    assert card["background"][-1]["text"].startswith("The test fails")
    assert card_of(desk, task, "approver") == card | {"background": [], "conversation": None}
    assert desk.caller("user").post("request.view", id=card["id"]).status_code == 404


def test_a_card_is_corrected_and_its_calls_are_decided_together(desk):
    paid, card = len(desk.paid()), card_of(desk, task := desk.send("three"))
    to = card["parts"][1]["inputs"][1]
    assert (to["control"], to["text"]) == ("list", "a\nb")
    desk.operator.command("request.submit", id=card["id"], approve=True, form={to["id"]: "a\n7\n"}, rejected=[3])
    desk.task(task)
    assert desk.paid()[paid:] == [EDIT, {"for": "tea", "to": ["a", "7"]}]
    assert desk.operator.command("status")["commands"][0]["op"] == "request.decide"


@pytest.mark.parametrize(
    ("given", "why"),
    [
        ({"form": {"call9-0": "x"}}, "no input 'call9-0'"),
        ({"rejected": [4]}, "no call 4"),
        ({"rejected": [1, 2, 3]}, "no call is ticked"),
    ],
)
def test_a_submission_that_makes_no_sense_decides_nothing(desk, given, why):
    card = card_of(desk, desk.send("three"))
    assert why in desk.operator.post("request.submit", id=card["id"], approve=True, **given).text
    assert desk.operator.command("request.inbox")["total"] == 1


def post_message(desk, files, role="operator", **fields):
    return desk.caller(role).http.post(
        "/message", json={"op": "message.send", "text": "x", "attachments": files} | fields
    )


@pytest.mark.limit("The body of a message with files")
def test_a_message_takes_files_up_to_their_own_limit_and_no_other_command_does(desk):
    largest = [file_value("big.pdf", b"%PDF-/Type /Page " + bytes(LARGEST_TOTAL - 17))]
    task = desk.task(post_message(desk, largest).json())
    assert task["files"] == [{"name": "big.pdf", "media_type": "application/pdf"}] and len(json.dumps(task)) < 2000
    assert "a.png is over the limit" in post_message(desk, [file_value("a.png", PNG + bytes(LARGEST_IMAGE))]).text
    assert "takes only" in post_message(desk, [], op="pause").text
    assert post_message(desk, [], text="x" * (LARGEST_MESSAGE // 2)).status_code == 413
    assert post_message(desk, [], text="x" * LARGEST_MESSAGE).status_code == 413
