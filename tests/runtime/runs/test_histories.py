"""What a long conversation reads and stores at each turn."""

from unittest.mock import Mock

import pytest

from agentd.base.effects import AskModel
from agentd.base.events import Requested, Resolved
from agentd.base.messages import Assistant, Usage
from agentd.base.outcomes import Reply
from agentd.base.redaction import Redactor
from agentd.journal.sqlite import SqliteStore
from agentd.runtime.access import Principal
from agentd.workflow.node import TURN
from agentd.workflow.provenance.tracker import MOST_CARRIED
from tests.support.stores import Select
from tests.support.world import EPOCH, Supervisor, checked_settings, now


class Talk:
    def __init__(self):
        settings = checked_settings(
            intelligence={"endpoints": "http://127.0.0.1:9", "model": "m"}, a2a={"listen": "http://127.0.0.1:0"}
        )
        self.store, self.said = SqliteStore(), []
        self.supervisor = Supervisor(settings, self.store, EPOCH)

    def turn(self, text=""):
        text = text or f"Message {len(self.said)}. " + "word " * 100 + "end"
        self.run = now(self.supervisor.instance.conversations.say(Principal("me"), "c", "m", text))
        [(run, key, ask)] = self.supervisor.settle()
        self.history = run.node(f"{TURN}/turn").outcome
        self.supervisor.post(run.id, Resolved(key, Reply(Assistant("Noted."), Usage(1, 1))))
        list(self.supervisor.settle())
        self.said += text, "Noted."
        return [each.text for each in ask.messages[1:]]

    def stored_by(self, turns):
        def size():
            sums = "SUM(length(records)) FROM events", "SUM(length(value)) FROM blobs", "100 * COUNT(*) FROM blob_uses"
            return sum(now(self.store.read(Select(f"SELECT {each}")))[0][0] or 0 for each in sums)

        before = size()
        for _ in range(turns):
            self.turn()
        return size() - before


@pytest.fixture
def talk():
    return Talk()


def test_each_turn_is_given_and_records_all_that_was_said_across_restarts(talk):
    for number in range(40):
        if number % 13 == 0:
            talk.supervisor = talk.supervisor.restarted(1)
        heard = talk.turn()
        events = [each.event for each in now(talk.supervisor.journal.read(talk.run))]
        [ask] = [it.effect for it in events if isinstance(it, Requested) and isinstance(it.effect, AskModel)]
        assert heard == [each.text for each in ask.messages[1:]] == talk.said[:-1]


def test_a_turn_reads_no_earlier_run(talk, monkeypatch):
    talk.turn(), talk.turn()
    monkeypatch.setattr(talk.supervisor.journal, "read", None)
    assert len(talk.turn()) == 5


@pytest.mark.parametrize("news", ["a pass was dropped", "another replica retried it"])
def test_on_a_fleet_the_last_turn_is_read_again_once_it_may_have_ended_otherwise(talk, monkeypatch, news):
    talk.turn(), talk.turn()
    journal, last = talk.supervisor.journal, talk.run
    if news == "a pass was dropped":
        for forget in journal.on_drop:
            forget()
    else:
        retried = now(journal.summary(last))
        for react in talk.supervisor.runs.on_mirror:
            react(None, retried), react(retried, None)
    monkeypatch.setattr(journal, "read", read := Mock(wraps=journal.read))
    assert talk.turn() == talk.said[:-1]
    read.assert_any_call(last)


def test_a_late_turn_stores_about_as_much_as_an_early_one(talk):
    early, _, late = talk.stored_by(64), talk.stored_by(200), talk.stored_by(64)
    assert late < 1.5 * early


def test_a_secret_that_is_learnt_later_leaves_the_history(talk):
    talk.turn("The word is hunter2hunter2.")
    for _ in range(4):
        talk.turn()
    talk.supervisor.runs.redactor.learn(Redactor([("KEY", "hunter2hunter2")]))
    assert talk.turn()[0] == "The word is [redacted:KEY]."
    assert "hunter2" not in str(now(talk.supervisor.journal.read(talk.run)))


def test_a_view_of_a_turn_leaves_the_earlier_ones_out(talk):
    for _ in range(20):
        talk.turn()
    shown = str(now(talk.supervisor.journal.read_abridged(talk.run, longest=None)))
    assert "Message 38." in shown and "Message 2." not in shown


@pytest.mark.limit("Addresses whose origin a conversation keeps")
def test_only_the_addresses_that_were_mentioned_last_keep_their_origin(talk):
    talk.turn("Write to first@example.com")
    talk.turn(" ".join(f"user{number}@example.com" for number in range(MOST_CARRIED - 1)))
    talk.turn("Write to last@example.com")
    assert "first@example.com" in talk.history.provenance.addresses
    talk.turn()
    kept = talk.history.provenance.addresses
    assert len(kept) == MOST_CARRIED and "last@example.com" in kept and "first@example.com" not in kept
