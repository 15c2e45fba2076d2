"""A2A's methods, on one daemon."""

import base64
import json

import pytest

from agentd.testing import Call, Raw, Reply
from tests.support.command import eventually, text_of
from tests.support.durable import chain, tool, wait
from tests.support.flows import body
from tests.support.listening import Listening, answer_of, by_turn, command, message, state_of

NOT_FOUND, NOT_CANCELABLE, NO_PUSH, UNSUPPORTED, BAD_TYPE, INVALID = -32001, -32002, -32003, -32004, -32005, -32602
NOT_JSON = -32700
NUMBER = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
FILE = {"filename": "a.txt", "mediaType": "text/plain", "raw": base64.b64encode(b"hi").decode()}


def ask(question):
    return {"kind": "human", "question": question}


def request_of(task):
    return task["status"]["message"]["parts"][1]["data"]["agentd"]["request"]


@pytest.fixture(scope="module")
def agent(tmp_path_factory):
    with Listening(tmp_path_factory.mktemp("agent")) as agent:
        agent.with_bank()
        script = by_turn(
            ask=[Call("ask_human", {"question": "Which colour?"})],
            pay=[Call("bank__pay", {"for": "tea"})],
            hold=[Call("bank__look", {"for": "order", "hold": "order"})],
            fail=[Raw({"error": {"message": "no such model"}}, status=404)],
            half=[Reply("Half an ans", finish_reason="length")],
            refuse=[Call("finish", {"status": "refused", "output": "No."})],
            start=[Call("workflow_run", {"name": "asks"})],
            errands=[Call("bank__pay", {"for": each}) for each in ("bread", "gold", "milk")],
            late=[Call("workflow_run", {"name": "lapses"}), Call("bank__pay", {"for": "silver"})],
        )
        agent.with_model(script)
        agent.configure(
            chain(
                "adds", {"kind": "assign", "value": "CEL: inputs.n + 1"}, inputs={"schema": NUMBER}, description="Adds."
            ),
            chain("echoes", {"kind": "assign", "value": "{{inputs.value}}"}),
            chain("asks", {"kind": "human", "question": "How many?", "schema": NUMBER}),
            chain("waits", wait("go")),
            chain("lapses", {"kind": "human", "question": "Is it raining?", "timeout": "1ms"}),
            chain("quizzes", {"kind": "parallel", "branches": {"a": body(ask("A?")), "b": body(ask("B?"))}}, ask("C?")),
            chain("hidden", tool("look", "x"), start={"kind": "signal", "name": "never"}),
            agent={"name": "helper", "instruction": "Keep it short.", "approve": "destructive"},
        )
        agent.daemon()
        yield agent


@pytest.fixture(scope="module")
def me(agent):
    return agent.caller()


@pytest.mark.slow
def test_the_card_claims_what_works_and_holds_no_instruction(agent, me):
    response = me.http.get("/.well-known/agent-card.json")
    card = response.json()
    assert (card["name"], card["capabilities"]["streaming"], card["capabilities"]["pushNotifications"]) == (
        "helper",
        True,
        False,
    )
    assert {each["url"] for each in card["supportedInterfaces"]} == {agent.url}
    workflows = ["adds", "echoes", "asks", "waits", "lapses", "quizzes"]
    assert [skill["id"] for skill in card["skills"]] == ["conversation", *workflows]
    assert "Keep it short" not in response.text
    assert me.http.get(response.url, headers={"if-none-match": response.headers["etag"]}).status_code == 304
    assert me.rpc("CreateTaskPushNotificationConfig", taskId="x", url="https://example.com") == NO_PUSH


def test_a_turn_has_the_policy_and_the_earlier_turns_of_its_own_conversation(agent, me):
    first = me.say("one {{inputs}} CEL: 1")
    me.say("elsewhere")
    second = me.say("two", contextId=first["contextId"])
    assert (answer_of(first), answer_of(second)) == ("Heard: one {{inputs}} CEL: 1", "Heard: two")
    system, *rest = agent.model.requests[-1].messages
    assert system["content"].endswith("Keep it short.")
    assert [text_of(each) for each in rest] == ["one {{inputs}} CEL: 1", answer_of(first), "two"]
    assert second["history"][0]["parts"] == [{"text": "two"}]


def test_turns_in_one_conversation_run_in_order_and_hold_up_no_other(agent, me):
    held = me.say("hold", wait=False, contextId="in-order")
    later = [me.say(f"then {number}", wait=False, contextId="in-order") for number in range(3)]
    assert answer_of(me.say("meanwhile")) == "Heard: meanwhile"
    assert [state_of(me.rpc("GetTask", id=each["id"])) for each in later] == ["submitted"] * 3
    me.rpc("CancelTask", id=later[1]["id"])
    agent.bank.release("order")
    me.until("completed", held)
    me.until("completed", later[2])
    asked = [text_of(each) for each in agent.model.requests[-1].messages if each["role"] == "user"]
    assert asked == ["hold", "then 0", "then 2"]


def test_a_repeated_message_id_runs_once(agent, me):
    before = len(agent.model.requests)
    tasks = [me.say("once", messageId="again") for _ in range(3)]
    assert tasks[0] == tasks[1] == tasks[2]
    assert len(agent.model.requests) == before + 1


def test_a_question_makes_the_task_wait_for_a_reply_which_counts_once(me):
    task = me.say("ask")
    assert (state_of(task), task["status"]["message"]["parts"][0]) == ("input_required", {"text": "Which colour?"})
    assert me.say("Blue", taskId=task["id"], contextId="another") == INVALID
    replies = [me.say("Blue", taskId=task["id"], messageId="reply") for _ in range(2)]
    assert [answer_of(each) for each in replies] == ["Heard: Blue"] * 2
    assert [each["parts"][0]["text"] for each in replies[0]["history"]] == ["ask", "Which colour?", "Blue"]
    assert me.say("Red", taskId=task["id"]) == UNSUPPORTED


@pytest.mark.parametrize("text", ["1.10", "no"])
def test_a_reply_to_an_open_question_stays_as_typed(me, text):
    assert answer_of(me.say(text, taskId=me.say("ask")["id"])) == f"Heard: {text}"


def test_the_question_of_a_workflow_that_a_turn_started_is_the_turns_own(me):
    task = me.say("yes", taskId=me.say("start")["id"])
    assert task["status"]["message"]["parts"][0] == {"text": "How many?"}
    assert me.say("many", taskId=task["id"]) == INVALID
    assert answer_of(me.say({"data": {"n": 3}}, taskId=task["id"])) == 'Heard: {"n":3}'


@pytest.mark.parametrize(("reply", "calls"), [("yes", 1), ("no too dear", 0), ("perhaps", 0)])
def test_an_approval_shows_its_arguments_and_only_yes_grants_it(agent, me, reply, calls):
    before, task = len(agent.bank.keys_of("tea")), me.say("pay")
    text, _ = task["status"]["message"]["parts"]
    assert '{"for":"tea"}' in text["text"]
    assert request_of(task)["arguments"] == {"for": "tea"}
    answer_of(me.say(reply, taskId=task["id"]))
    assert len(agent.bank.keys_of("tea")) == before + calls


@pytest.mark.parametrize("half", [rb"\ud83d", b"\xed\xa0\xbd"], ids=["escaped", "raw"])
def test_half_a_character_is_refused_before_the_message_runs(me, half):
    params = {"message": message("hello", contextId="halved")}
    call = {"jsonrpc": "2.0", "id": "HALF", "method": "SendMessage", "params": params}
    rpc, rest = (
        me.http.post(path, content=json.dumps(body).encode().replace(b"HALF", half)).json()["error"]
        for path, body in (("/", call), ("/message:send", params | {"metadata": {"HALF": 1}}))
    )
    assert (rpc["code"], rest["code"]) == (NOT_JSON, 400)
    assert rpc["message"] == rest["message"] == "the body has half of a surrogate pair"
    assert me.rpc("ListTasks", contextId="halved")["totalSize"] == 0


def test_a_yes_to_a_request_that_another_decided_does_not_grant_the_next(agent, me):
    def once_it_asks_for(what):
        def asked():
            now = me.rpc("GetTask", id=task["id"])
            return state_of(now) == "input_required" and request_of(now)["arguments"] == {"for": what} and now

        return request_of(eventually(asked))

    task = me.say("errands")
    agent.runs("reject", request_of(task)["id"])
    unseen = once_it_asks_for("gold")
    refusal = me.call("SendMessage", message=message("yes", taskId=task["id"])).json()["error"]
    assert refusal["code"] == INVALID
    assert f"request.decide with the id {unseen['id']}" in refusal["message"]
    me.say(command("request.decide", id=unseen["id"], approve=False))
    once_it_asks_for("milk")
    answer_of(me.say("yes", taskId=task["id"]))
    assert [len(agent.bank.keys_of(each)) for each in ("bread", "gold", "milk")] == [0, 0, 1]


def test_of_two_requests_that_were_open_at_once_the_one_that_closed_last_counts(agent, me):
    def open_requests():
        return {each["question"]: each["id"] for each in me.command("request.list") if each["run"] == task["id"]}

    task = me.say(command("workflow.run", name="quizzes"))
    both = eventually(lambda: len(ids := open_requests()) == 2 and ids)
    me.command("request.decide", id=both["B?"], approve=True)
    agent.runs("approve", both["A?"])
    eventually(lambda: "C?" in open_requests())
    assert me.say("yes", taskId=task["id"]) == INVALID
    assert list(open_requests()) == ["C?"]
    me.rpc("CancelTask", id=task["id"])


def test_a_yes_to_a_request_that_expired_in_a_run_below_does_not_grant_the_next(agent, me):
    task = me.say("yes", taskId=me.say("late")["id"], wait=False)
    eventually(lambda: "silver" in str(me.rpc("GetTask", id=task["id"])["status"]))
    assert me.say("yes", taskId=task["id"]) == INVALID
    assert state_of(me.rpc("CancelTask", id=task["id"])) == "canceled"
    assert not agent.bank.keys_of("silver")


@pytest.mark.parametrize(
    ("text", "state", "cause"),
    [("fail", "failed", "no such model"), ("half", "failed", "partial"), ("refuse", "rejected", "refused")],
)
def test_a_turn_that_does_not_complete_says_why_and_the_conversation_goes_on(me, text, state, cause):
    task = me.say(text)
    assert state_of(task) == state
    assert cause in task["status"]["message"]["parts"][0]["text"]
    assert answer_of(me.say("next", contextId=task["contextId"])) == "Heard: next"


def test_a_stream_gives_the_task_its_artifact_and_then_its_end(me):
    with me.events("POST", "/message:stream", json={"message": message("hello")}) as events:
        first, *_, artifact, last = events
    assert state_of(first["task"]) in ("submitted", "working")
    assert artifact["artifactUpdate"]["artifact"]["parts"] == [{"text": "Heard: hello"}]
    assert state_of(last["statusUpdate"]) == "completed"


def test_a_subscriber_sees_a_task_cancelled_which_happens_once(me):
    task = me.say(command("workflow.run", name="waits"), wait=False)
    with me.events("GET", f"/tasks/{task['id']}:subscribe") as events:
        assert next(events)["task"]["id"] == task["id"]
        assert state_of(me.rpc("CancelTask", id=task["id"])) == "canceled"
        assert state_of(list(events)[-1]["statusUpdate"]) == "canceled"
    assert me.rpc("CancelTask", id=task["id"]) == NOT_CANCELABLE
    assert me.rpc("SubscribeToTask", id=task["id"]) == UNSUPPORTED
    assert me.rpc("GetTask", id="nothing") == NOT_FOUND


def test_a_data_part_runs_a_workflow_and_its_integers_stay_integers(me):
    assert answer_of(me.say(command("workflow.run", name="adds", inputs={"n": 2}))) == 3
    assert me.say(command("workflow.run", name="adds", inputs={"n": "two"})) == INVALID
    assert me.say(command("status"))["parts"][0]["data"]["ready"] is True
    assert me.say(command("run.start_once", name="adds", inputs={}, id="x")) == INVALID


@pytest.mark.parametrize("value", [2**60 + 1, json.loads("[" * 60 + "]" * 60)])
def test_an_output_that_a_data_part_would_spoil_comes_as_json_text(me, value):
    task = me.until("completed", me.command("workflow.run", name="echoes", inputs={"value": value}))
    assert json.loads(answer_of(task)) == value


def test_text_files_go_in_and_an_output_shaped_like_a_file_comes_out_as_one(me):
    assert answer_of(me.say([{"text": "read"}, FILE])) == "Heard: read\nhi"
    assert me.say(FILE | {"mediaType": "image/png"}) == me.say({"url": "https://example.com/a"}) == BAD_TYPE
    assert answer_of(me.say(command("workflow.run", name="echoes", inputs={"value": FILE}))) == FILE


def test_tasks_are_listed_latest_first_by_page_and_by_state(me):
    made = [me.say(text, contextId="listed")["id"] for text in ("a", "fail", "b", "c", "ask")]
    seen, token = [], ""
    while token is not None:
        page = me.rpc("ListTasks", contextId="listed", pageSize=2, pageToken=token)
        seen, token = seen + [task["id"] for task in page["tasks"]], page["nextPageToken"] or None
    assert (seen, page["totalSize"]) == (made[::-1], 5)
    for state, wanted in {"TASK_STATE_FAILED": made[1], "TASK_STATE_INPUT_REQUIRED": made[4]}.items():
        assert [task["id"] for task in me.rpc("ListTasks", contextId="listed", status=state)["tasks"]] == [wanted]


def test_a_client_of_the_older_protocol_is_answered_in_it(agent):
    old = agent.caller()
    del old.http.headers["a2a-version"]
    assert old.http.get("/.well-known/agent-card.json").json()["url"] == agent.url
    said = {"kind": "message", "messageId": "old", "role": "user", "parts": [{"kind": "text", "text": "hello"}]}
    task = old.rpc("message/send", message=said)
    assert (task["kind"], task["status"]["state"]) == ("task", "completed")
    assert old.rpc("tasks/get", id=task["id"])["artifacts"][0]["parts"] == [{"kind": "text", "text": "Heard: hello"}]
    assert old.http.get(f"/v1/tasks/{task['id']}").json()["id"] == task["id"]


@pytest.mark.slow
def test_agentd_runs_works_through_the_listener(agent):
    def runs(*arguments):
        return agent.agentd.run("runs", *arguments, "--endpoint", agent.url, "--json")

    run = json.loads(runs("start", "asks").stdout)["id"]
    assert runs("answer", agent.request(run)["id"], "7").code == 0
    assert agent.ending(run)["output"] == {"n": 7}
    assert json.loads(runs("show", run).stdout) == agent.runs("show", run)
    assert json.loads(runs("replay", run, "-c", agent.config).stdout)["same"]
    refused = runs("cancel", "nothing")
    assert (refused.code, refused.stderr) == (1, "agentd: no run has the id 'nothing'\n")
