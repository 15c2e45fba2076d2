"""Follows a run's provenance again for a transcript, to say which of its texts are untrusted, and why."""

from agentd.base import events
from agentd.base.effects import Effect
from agentd.base.events import Event
from agentd.listener.api.runs.history import RunHistory
from agentd.workflow.provenance.tracker import Tracker


class Taints:
    """Says which untrusted text had reached each step, as of the latest event that it was given.

    A taint names that text, in words for a person.
    """

    def __init__(self, history: RunHistory) -> None:
        defined = history.records[0].event
        assert isinstance(defined, events.Defined)
        self._converses = defined.config.converses
        self._tracker = Tracker(history.summary.id, defined)
        self._effects: dict[str, Effect] = {}
        self._at_start = ""

    def add(self, event: Event) -> str:
        """Gives the untrusted text that this event brought into the run, if it brought any."""
        tracker = self._tracker
        tracker.latest_read = ""
        tracker.note(event)
        match event:
            case events.RunStarted() | events.Refreshed():
                self._at_start = tracker.taint
            case events.Requested(key, effect):
                self._effects[key] = effect
            case events.Resolved(key, outcome):
                tracker.note_outcome(key, self._effects.pop(key), outcome)
        return tracker.latest_read

    def reaching(self, key: str) -> str | None:
        """The first untrusted text that can have reached the step or subagent at this key."""
        return self._tracker.caller(key).taint or None

    def of_task(self, key: str) -> str | None:
        """A conversation's message is its sender's own, whatever the earlier turns have read."""
        is_message = self._converses and "/" not in key
        return (self._at_start or None) if is_message else self.reaching(key)
