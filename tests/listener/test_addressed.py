"""Messages for a workflow: the commands that `a2a` starts declare, and waits for a message."""

import pytest

from tests.support.command import eventually
from tests.support.durable import chain
from tests.support.listening import Listening, answer_of, command, state_of

ECHO = {"kind": "assign", "value": {"sent": "{{steps.s0.output}}", "by": "{{run.principal}}"}}
HEAR = {"kind": "wait", "on": "message"}
INVALID = -32602

pytestmark = pytest.mark.slow


def declaring(name, **fields):
    return {"kind": "a2a", "command": name} | fields


@pytest.fixture(scope="module")
def agent(tmp_path_factory):
    with Listening(tmp_path_factory.mktemp("agent")) as agent:
        agent.with_principals()
        ask = {"kind": "a2a.send", "to": "self", "parts": "{{inputs.text}}", "context": "{{inputs.id}}"}
        agent.configure(
            chain("files", ECHO, start=declaring("cv.file", roles=["agent"])),
            chain("granted", ECHO, start=declaring("open")),
            chain("private", ECHO, start=declaring("private")),
            chain("plain", ECHO, start={"kind": "a2a", "roles": ["user"]}),
            chain("talks", HEAR, start=declaring("talk", roles=["user"])),
            chain("listens", HEAR | {"conversation": "{{inputs.id}}"}),
            chain("sends", ask),
        )
        agent.listen(peers=[{"name": "self", "endpoint": agent.url, "bearer": "{{secret:AGENT}}"}])
        agent.daemon()
        yield agent


def test_a_declared_command_starts_its_workflow_as_a_task(agent):
    sent = command("cv.file", id=7, conversation="x")
    task = agent.caller("agent").say(sent, messageId="once")
    payload = {"command": "cv.file", "args": {"id": 7, "conversation": "x"}, "text": "", "principal": "agent"}
    assert answer_of(task) == {"sent": payload | {"parts": [sent]}, "by": "agent"}
    assert agent.caller("agent").say(sent, messageId="once")["id"] == task["id"]


@pytest.mark.parametrize(
    ("role", "op", "status"),
    [
        ("operator", "cv.file", 200),
        ("user", "cv.file", 403),
        ("observer", "cv.file", 403),
        ("user", "open", 200),
        ("user", "private", 403),
        ("user", "none", 400),
    ],
)
def test_a_command_is_for_its_roles_or_else_for_those_granted_its_workflow(agent, role, op, status):
    assert agent.caller(role).post(op).status_code == status


@pytest.mark.parametrize(("role", "is_trusted"), [("agent", False), ("operator", True)])
def test_only_a_persons_command_is_trusted(agent, role, is_trusted):
    task = agent.caller(role).command("cv.file")
    started = agent.caller("operator").command("run.get", run=task["id"])["records"][1]["event"]
    assert ("provenance" in started) == is_trusted


def test_the_card_names_each_command(agent):
    skills = agent.caller().http.get("/.well-known/agent-card.json").json()["skills"]
    assert {"cv.file", "open"} <= {each["id"] for each in skills}


def test_a_start_with_no_command_takes_the_plain_messages_of_its_roles(agent):
    assert answer_of(agent.caller("user").say("Hello."))["sent"]["text"] == "Hello."
    assert agent.caller("agent").say("Hello.") == INVALID  # It would be a turn, and there is no model.


@pytest.mark.parametrize("field", ["taskId", "contextId"])
def test_a_task_that_waits_for_a_message_asks_for_input_and_goes_on_with_it(agent, field):
    user = agent.caller("user")
    task = user.say(command("talk"))
    assert state_of(task) == "input_required"
    agent.caller("other").say("Mine.", contextId=task["contextId"])
    reply = user.say("Blue.", **{field: task["id" if field == "taskId" else field]})
    assert (reply["id"], answer_of(reply)) == (task["id"], {"text": "Blue.", "files": [], "principal": "user"})


def test_a_peers_message_reaches_the_run_that_waits_in_the_conversation_it_names(agent):
    operator = agent.caller("operator")
    listening = operator.command("workflow.run", name="listens", inputs={"id": "order-7"})
    eventually(lambda: operator.command("run.progress", run=listening["id"])["status"] == "waiting")
    sent = operator.say(command("workflow.run", name="sends", inputs={"id": "order-7", "text": "Shipped."}))
    assert state_of(sent) == "completed"
    assert answer_of(operator.until("completed", listening)) == {"text": "Shipped.", "files": [], "principal": "agent"}
