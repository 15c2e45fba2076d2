"""When each notice is due, how a storm is gathered, and what fits in a message. The test sets the time."""

import msgspec
import pytest

from agentd.config.secrets import Vault
from agentd.runtime.notices.notice import Notice
from agentd.runtime.notices.outbox import MOST_TRIES, MOST_WAITING, PREFIX, Entry, Outbox
from agentd.runtime.notices.rendering import Identity, OpenRequest, Renderer
from agentd.runtime.settings.notify import ChannelSettings

FAILED = Notice("run.failed", "w failed", "boom", commands={"See why": "show r1"}, workflow="w", subject="failed")
RENDERER = Renderer(
    Identity("clerk", ["-c", "clerk.yaml"]), lambda request: OpenRequest(f"https://clerk.example/decide/{request}")
)


def request(number, detail="Allow it?"):
    return Notice("request.open", "w needs an approval", detail, workflow="w", request=f"q{number}z")


def rule(to="json://one", **fields):
    return ChannelSettings.model_validate({"to": to, **fields}, context=Vault({}))


class Box:
    """An outbox over a dict, and a channel that takes whatever is due."""

    def __init__(self, *rules, state=None, channels=()):
        self.state, self.messages = {} if state is None else state, []
        self.outbox = Outbox(self.state.__setitem__)
        saved = {key.removeprefix(PREFIX): each for key, each in self.state.items() if each}
        self.outbox.restore(channels, msgspec.json.decode(msgspec.json.encode(saved), type=dict[str, Entry]))
        self.lost = self.outbox.configure(rules or [rule()])
        self.queue = next(iter(self.outbox.queues.values()))

    def restarted(self, *rules):
        return Box(*rules, state=self.state, channels=list(self.outbox.queues))

    def add(self, notice, now=0):
        for queue in self.outbox.takers(notice.event, notice.workflow):
            queue.add(notice, now)

    def send(self, now, room=1500):
        while batch := self.queue.next_batch(now):
            message, batch = RENDERER.render(batch, room, now)
            self.messages.append((now, message))
            self.queue.sent(batch, now)

    @property
    def titles(self):
        return [message.title.removeprefix("[clerk] ") for _, message in self.messages]


def test_a_run_that_keeps_failing_is_told_at_once_and_then_ever_less_often_with_every_failure_counted():
    box = Box()
    for now in range(0, 4 * 3600, 10):
        box.add(FAILED, now)
        box.send(now)
    assert [at // 60 for at, _ in box.messages] == [0, 1, 3, 7, 15, 31, 63, 123, 183]
    assert box.titles[:3] == ["w failed", "w failed (and 5 more like it)", "w failed (and 11 more like it)"]
    assert len([each for each in box.state.values() if each]) == 1


@pytest.mark.parametrize("how", ["reload", "restart"])
def test_what_a_replica_raised_for_the_old_url_while_a_new_one_was_rolled_out_goes_to_the_new(how):
    late, mended = Box(), rule("json://two")
    late.add(FAILED)
    early = late.restarted(mended)
    saved = {key.removeprefix(PREFIX): each for key, each in late.state.items()}
    late.outbox.take_in(saved)
    late.add(request(1))
    if how == "reload":
        outbox, lost = late.outbox, late.outbox.configure([mended])
    else:
        outbox, lost = (box := early.restarted(mended)).outbox, box.lost
    assert ([len(queue.waiting) for queue in outbox.queues.values()], lost) == ([2], 0)


def test_a_failure_after_a_quiet_spell_is_told_at_once():
    box = Box()
    for now in (0, 30, 60, 500):
        box.add(FAILED, now)
        box.send(now)
    assert (box.titles[-1], box.messages[-1][0]) == ("w failed", 500)
    box.add(FAILED, 501)
    assert box.queue.due_at(501) == 560


def test_a_storm_does_not_hold_back_another_kind_of_failure():
    box = Box()
    for notice in (FAILED, FAILED, msgspec.structs.replace(FAILED, title="w ended as deadline", subject="deadline")):
        box.add(notice)
        box.send(0)
    assert box.titles == ["w failed", "w ended as deadline"]


def test_what_happens_while_a_message_is_in_flight_is_still_told():
    box = Box()
    box.add(FAILED)
    batch = box.queue.next_batch(0)
    box.add(FAILED, 1)
    box.queue.sent(batch, 2)
    assert [entry.count for entry in box.queue.waiting] == [1]


def test_the_quiet_outlasts_a_restart_so_a_crash_loop_is_a_storm_too():
    box = Box()
    box.add(FAILED)
    box.send(0)
    (box := box.restarted()).add(FAILED, 5)
    assert box.queue.due_at(5) == 60


def test_a_clock_that_is_set_back_holds_nothing_up():
    box = Box()
    box.add(FAILED, 10**6)
    box.send(10**6)
    box.add(FAILED, 0)
    assert box.queue.due_at(0) == 0


def test_a_storm_of_requests_is_gathered_and_every_link_is_sent_once():
    box = Box()
    for number in range(200):
        box.add(request(number, "x" * 1000), number / 10)
        box.send(number / 10)
    box.send(60)
    bodies = [message.body for _, message in box.messages]
    assert all("".join(bodies).count(f"/decide/q{number}z") == 1 for number in range(200))
    assert max(map(len, bodies)) <= 1500
    assert box.titles[4:6] == ["w needs an approval", "w: 7 requests need a person"]
    assert not any(box.state.values())


def test_a_short_channel_loses_the_detail_and_keeps_the_link():
    box = Box()
    box.add(request(1, "x" * 1000))
    box.send(0, room=160)
    body = box.messages[0][1].body
    assert (len(body) <= 160, body.endswith("https://clerk.example/decide/q1z")) == (True, True)


def test_a_late_message_says_when_it_happened():
    box = Box()
    box.add(FAILED, 0)
    box.send(3600)
    assert box.messages[0][1].body == (
        "boom\n\nThis happened at 1970-01-01 00:00 UTC.\nSee why: agentd runs show r1 -c clerk.yaml"
    )


@pytest.mark.parametrize(
    ("fields", "notice", "is_taken"),
    [
        ({}, FAILED, True),
        ({}, Notice("run.completed", "", workflow="w"), False),
        ({"on": "run.completed"}, Notice("run.completed", "", workflow="w"), True),
        ({"on": ["outage", "budget"]}, FAILED, False),
        ({"workflows": "triage-*"}, FAILED, False),
        ({"workflows": ["triage-*", "w*"]}, FAILED, True),
        ({"workflows": "triage-*"}, Notice("outage", ""), True),
    ],
)
def test_a_channel_takes_what_its_filters_allow(fields, notice, is_taken):
    assert bool(Box(rule(**fields)).outbox.takers(notice.event, notice.workflow)) == is_taken


def test_a_url_that_is_listed_twice_gets_a_notice_once():
    assert len(Box(rule(on="run.failed"), rule(workflows="w")).outbox.takers("run.failed", "w")) == 1


@pytest.mark.parametrize(
    ("after", "waiting", "lost"),
    [
        ([rule("json://mended"), rule("json://other")], [1, 1], 0),
        ([rule("json://other")], [1], 1),
        ([rule("json://new", on="budget"), rule("json://other")], [0, 1], 1),
    ],
    ids=["mended", "removed", "replaced by one that does not take it"],
)
def test_what_waited_for_a_channel_that_is_gone_passes_only_to_a_new_one(after, waiting, lost):
    box = Box(rule("json://wrong"), rule("json://other"))
    box.add(request(1))
    box = box.restarted(*after)
    assert ([len(queue.waiting) for queue in box.outbox.queues.values()], box.lost) == (waiting, lost)
    assert len([each for each in box.state.values() if each]) == sum(waiting)


def test_a_message_that_is_refused_lets_others_go_first():
    box = Box()
    box.add(FAILED)
    box.add(request(1))
    box.queue.failed(box.queue.next_batch(0))
    box.send(0)
    assert box.titles == ["w needs an approval", "w failed"]


@pytest.mark.limit("A channel's outbox")
def test_a_message_is_given_up_in_the_end():
    box = Box()
    box.add(FAILED)
    given_up = [box.queue.failed(box.queue.next_batch(0)) for _ in range(MOST_TRIES)]
    assert (given_up.index(1), box.queue.waiting) == (999, [])


@pytest.mark.limit("A channel's outbox")
def test_past_the_limit_requests_are_only_counted():
    box = Box()
    for number in range(MOST_WAITING + 300):
        box.add(request(number))
    assert len(box.state) == 5001
    box.send(0, room=15_000)
    assert "a request.open event of w was left out (and 299 more like it)" in box.titles
