"""Every role tries every operation, and one user tries to see another's."""

import os

import pytest

from agentd.runtime.control.ops import PERMISSIONS
from agentd.testing import Call
from tests.support.durable import chain, wait
from tests.support.listening import TOKENS, answer_of, by_turn, command, message, state_of, until_end

pytestmark = pytest.mark.slow

pytest_plugins = ["tests.support.listening"]

ALL = {"operator", "user", "agent", "observer", "approver"}
TASK_READERS = ALL - {"approver"}
CALLERS, READERS, OPERATOR = TASK_READERS - {"observer"}, {"operator", "observer"}, {"operator"}
SUBAGENT = {"run": "none", "key": "none"}
COMMANDS = [
    ("session", {}, ALL),
    ("request.list", {}, ALL),
    ("conversation.list", {}, TASK_READERS),
    ("conversation.get", {"id": "none"}, TASK_READERS),
    ("task.get", {"id": "none"}, TASK_READERS),
    ("run.progress", {"run": "none"}, TASK_READERS),
    ("message.send", {"text": "hello"}, CALLERS),
    ("command.send", {"name": "none"}, CALLERS),
    ("composer.send", {"text": "#none"}, TASK_READERS),
    ("composer.send", {"text": "hello"}, CALLERS),
    ("workflow.run", {"name": "granted"}, CALLERS),
    ("workflow.run", {"name": "other"}, OPERATOR),
    ("workflow.cancel", {"run": "none"}, CALLERS),
    ("request.decide", {"id": "none", "approve": True}, ALL - {"observer"}),
    ("request.inbox", {}, ALL),
    ("request.view", {"id": "none"}, ALL),
    ("request.preview", {"id": "none", "form": {}}, ALL - {"observer"}),
    ("request.submit", {"id": "none", "approve": True}, ALL - {"observer"}),
    ("message.resend", {"task": "none"}, CALLERS),
    ("request.link", {"id": "none"}, OPERATOR),
    ("status", {}, READERS),
    ("overview.view", {}, READERS),
    ("run.list", {}, READERS),
    ("run.usage", {}, READERS),
    ("run.get", {"run": "none"}, READERS),
    ("run.page", {}, READERS),
    ("run.view", {"run": "none"}, READERS),
    ("run.step", {"run": "none", "key": "s1"}, READERS),
    ("run.transcript", {"run": "none"}, READERS),
    ("run.text", {"run": "none", "seq": 0, "part": "got"}, READERS),
    ("subagent.list", {}, READERS),
    ("artifact.list", {}, READERS),
    ("artifact.get", {"id": "none"}, READERS),
    ("artifact.delete", {"id": "none"}, OPERATOR),
    ("run.retry", {"run": "none"}, OPERATOR),
    ("workflow.signal", {"name": "none"}, OPERATOR),
    ("subagent.send", SUBAGENT | {"message": "hello"}, OPERATOR),
    ("subagent.kill", SUBAGENT, OPERATOR),
    ("pair", {}, OPERATOR),
    ("pause", {}, OPERATOR),
    ("resume", {}, OPERATOR),
    ("reload", {}, OPERATOR),
]
WORKFLOWS = chain("granted"), chain("other"), chain("waits", wait("go"))
SCRIPT = by_turn(pay=[Call("bank__pay", {"for": "tea"})], ask=[Call("ask_human", {"question": "Which?"})])


def rule(role, **match):
    return {"match": match, "role": role} | ({"grants": ["grant*"]} if role in ("user", "agent") else {})


def by_bearer(agent):
    agent.with_principals()
    agent.daemon()
    return agent.caller


def by_certificate(agent):
    agent.with_tls(client_ca=True)
    agent.listen(principals=[rule(role, san=f"*.{role}.example") for role in ALL])
    agent.daemon()
    return lambda role: agent.caller(certificate=f"host.{role}.example")


def by_uid(agent):
    agent.listen(listen=f"unix://{agent.agentd.folder}/a.sock")
    daemon, reloads = agent.daemon(), []

    def become(role):
        agent.listen(principals=[rule("observer", uid=os.geteuid() + 1), rule(role, uid=os.geteuid())])
        reloads.append(agent.runs("reload"))
        daemon.wait_for("config.reloaded", len(reloads))
        return agent.caller()

    return become


@pytest.mark.parametrize("signed_in", [by_bearer, by_certificate, by_uid])
def test_each_role_may_do_what_the_table_says_and_nothing_else(agent, signed_in):
    agent.with_bank()
    agent.with_model(SCRIPT)
    agent.configure(*WORKFLOWS, agent={"approve": "all"})
    become = signed_in(agent)
    for role in ("user", "agent", "observer", "approver", "operator"):
        caller = become(role)

        def check(what, allowed, *responses, role=role):
            assert {each.status_code == 403 for each in responses} == {role not in allowed}, (role, what)
            assert not {each.status_code for each in responses} & {401, 500}, (role, what)

        for op, arguments, allowed in COMMANDS:
            in_a_message = caller.call("SendMessage", message=message(command(op, **arguments)))
            check(op, allowed, caller.post(op, **arguments), in_a_message)
        said = {"message": message("hello")}
        sends = caller.call("SendMessage", **said), caller.call("SendStreamingMessage", **said)
        check("send", CALLERS, *sends, *(caller.http.post(f"/message:{how}", json=said) for how in ("send", "stream")))
        older = caller.http.get("/v1/tasks/none", headers={"a2a-version": "0.3"})
        reads = (caller.call(method, id="none") for method in ("GetTask", "ListTasks", "SubscribeToTask"))
        check("read", TASK_READERS, *reads, caller.http.get("/tasks"), older)
        with caller.feed() as events:
            assert next(events)["type"] == "reset"
        task = caller.say("pay")["id"] if role in CALLERS else agent.runs("pending")[0]["run"]
        approval = caller.post("request.decide", id=agent.request(task)["id"], approve=True)
        check("tool.approve", {"operator", "approver"}, approval)
        check("yes", OPERATOR, caller.call("SendMessage", message=message("yes", taskId=task)))
        check("cancel", CALLERS, caller.call("CancelTask", id=caller.say("ask")["id"] if role in CALLERS else task))
        check("drain", OPERATOR, caller.post("drain"))
    tried = {op for op, *_ in COMMANDS} | {"feed", "tool.approve", "drain"}
    assert PERMISSIONS.keys() == tried


def test_one_user_never_sees_or_touches_what_is_anothers(agent):
    agent.with_model(SCRIPT)
    agent.configure(*WORKFLOWS)
    agent.with_principals()
    agent.daemon()
    user, other, observer = agent.caller("user"), agent.caller("other"), agent.caller("observer")
    with other.feed() as others, user.feed() as own, observer.feed() as everyones:
        task = user.say("ask a private thing", messageId="same", contextId="private")
        request = user.command("request.list")[0]["id"]
        attempts = {
            task["id"]: [
                lambda id: other.call("GetTask", id=id),
                lambda id: other.call("CancelTask", id=id),
                lambda id: other.call("SubscribeToTask", id=id),
                lambda id: other.call("SendMessage", message=message("Blue", taskId=id)),
                lambda id: other.http.get(f"/tasks/{id}"),
                lambda id: other.post("task.get", id=id),
                lambda id: other.post("workflow.cancel", run=id),
            ],
            request: [lambda id: other.post("request.decide", id=id, value="Blue")],
            "private": [
                lambda id: other.post("conversation.get", id=id),
                lambda id: other.call("ListTasks", contextId=id),
            ],
        }
        for id, ways in attempts.items():
            for way in ways:
                assert way(id).text.replace(id, "missing") == way("missing").text
        assert other.post("message.send", text="me too", conversation="private").status_code == 404
        assert other.post("workflow.run", name="granted", conversation="private").status_code == 404
        assert (
            other.command("request.list") == other.command("conversation.list") == other.rpc("ListTasks")["tasks"] == []
        )
        assert answer_of(user.say("Blue", taskId=task["id"])) == "Heard: Blue"
        mine = other.say("mine", messageId="same")
        assert answer_of(mine) == "Heard: mine"
        assert {event.get("run") for event in until_end(others, mine["id"])} == {None, mine["id"]}
        seen = [event["event"] for event in until_end(own, task["id"]) if event["type"] == "event"]
        assert seen and all(event.keys() <= {"ts", "type", "key"} for event in seen)
        assert "a private thing" in str(list(until_end(everyones, task["id"])))


def test_a_users_agent_can_start_only_what_the_user_was_granted(agent):
    agent.with_model(by_turn(run=[Call("workflow_run", {"name": "other"})]))
    agent.configure(*WORKFLOWS, agent={"tools": {"internal": ["workflow_run", "workflow_define"]}})
    agent.with_principals()
    daemon = agent.daemon()
    assert state_of(agent.caller("user").say("run")) == "failed"
    assert agent.model.requests[-1].results[0].startswith("Error")
    assert agent.model.requests[-1].tools == ["workflow_run"]
    assert not daemon.events("run.start", workflow="other")
    answer_of(agent.caller("operator").say(f"run {TOKENS['agent']}"))
    assert daemon.wait_for("run.start", workflow="other")
    assert not any(token.encode() in agent.stored_bytes() + daemon.stderr.encode() for token in TOKENS.values())


def test_an_approver_decides_anyones_request_and_hears_only_that_requests_changed(agent):
    bank = agent.with_bank()
    agent.with_model(SCRIPT)
    agent.configure(*WORKFLOWS, agent={"approve": "all"}, interface={"pairing": {"enabled": True, "role": "approver"}})
    agent.with_principals()
    agent.daemon()
    code = agent.caller("operator").command("pair")["code"]
    approver = agent.caller(token=agent.caller().http.post("/pair", json={"code": code}).json()["token"])
    with approver.feed() as feed:
        next(feed)
        task = (user := agent.caller("user")).say("pay in private")
        assert next(feed).keys() == {"type", "seq"}
        [request] = approver.command("request.list")
        assert approver.say(command("request.decide", id=request["id"], approve=True))["parts"]
        assert next(feed).keys() == {"type", "seq"}
    user.until("completed", task)
    assert (request["arguments"], bank.called, approver.command("request.list")) == ({"for": "tea"}, ["pay"], [])
    assert agent.caller("operator").command("status")["commands"][0]["by"].startswith("paired:")
