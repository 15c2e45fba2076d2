"""Deciding what a person is told. It turns what happens into notices, for the outbox and for `event` starts."""

from collections.abc import Callable, Container, Iterable, Sequence

import msgspec
from msgspec.structs import replace

from agentd.base.effects import AskPerson, Call, Notify, Quoted
from agentd.base.events import Record, Requested, Resolved, StepEnded
from agentd.base.notices import NoticeEvent, Occurrence
from agentd.base.outcomes import Decision, Deferred, Failure, InDoubt, Reply, ToolOutput
from agentd.base.status import Status
from agentd.base.text import abridge, clip
from agentd.base.values import Json
from agentd.journal.summary import Lineage, RunSummary
from agentd.runtime.access import Denied
from agentd.runtime.notices import notice as notices
from agentd.runtime.notices.defusing import defused
from agentd.runtime.notices.lasting import LastingTroubles, SharedTroubles
from agentd.runtime.notices.notice import Notice
from agentd.runtime.notices.outbox import PREFIX, Entry, Outbox, Queue
from agentd.runtime.notices.own_words import words_of_workflow
from agentd.runtime.notices.rendering import OpenRequest
from agentd.runtime.notices.subagent_ends import is_a_subagent
from agentd.runtime.runs.budget import Budget
from agentd.runtime.runs.chains import DEEPEST
from agentd.runtime.runs.links import Links
from agentd.runtime.runs.manager import Runs
from agentd.runtime.settings.notify import ChannelSettings
from agentd.runtime.triggers.kinds import Missed
from agentd.runtime.triggers.registry import Triggers
from agentd.telemetry.log import Log
from agentd.workflow.people import request_id
from agentd.workflow.state import Run

LONGEST_TEXT = 16_000
_LONGEST_DETAIL = 1500
_LONGEST_TITLE = 150
_NEARLY = 0.8
_REACTING = DEEPEST // 2
"""The depth at which a run that a notice starts begins its chain. All that it sets off is deeper, and so is known to
descend from it, by whichever way. No notice of such a run starts another, so there is no loop."""
_NO_RUN = Lineage()
_STATE = "notices/"


class Announcer:
    """Raises the notices of an instance. Like all its other changes, they are staged, and saved by the loop."""

    def __init__(
        self, runs: Runs, triggers: Triggers, budget: Budget, links: Links, own_words: Callable[[], set[str]], log: Log
    ) -> None:
        """`own_words` gives the words that no message defuses, such as the names of today's tools."""
        self.outbox = Outbox(runs.journal.put)
        lasting_kind = SharedTroubles if runs.journal.is_shared else LastingTroubles
        self.lasting = lasting_kind(runs.journal, runs.redactor, self.post)
        self.endings: set[Status] = set()
        """How the runs ended of whose ends this process has told."""
        self._own_words = own_words
        self._runs = runs
        self._journal = runs.journal
        self._triggers = triggers
        self._budget = budget
        self._links = links
        self._log = log
        self._to_fire: list[tuple[dict[str, Json], Lineage]] = []
        self._budget_told: list[str] = []
        self._last_start: float | None = None
        """When the last process started, if it never stopped."""
        self._is_marked = False
        runs.on_end.append(self._on_end)
        triggers.on_missed.append(self._on_missed)
        self._journal.follow(PREFIX, self._take_in_outbox)
        self._journal.follow(_STATE + "budget", self._take_in_budget_told, is_urgent=False)
        self._journal.on_drop.append(self._to_fire.clear)

    async def load(self, rules: Sequence[ChannelSettings]) -> None:
        """Only a supervisor calls this. Without it, nothing is taken from the outbox or added to it."""
        saved = await self._journal.items(_STATE)
        if channels := saved.get("channels"):
            self.outbox.restore(channels, msgspec.convert(await self._journal.items(PREFIX), dict[str, Entry]))
        self._budget_told = saved.get("budget", [])
        self._last_start = saved.get("running")
        await self.lasting.load()
        self.configure(rules)

    def configure(self, rules: Sequence[ChannelSettings]) -> None:
        before = list(self.outbox.queues)
        if lost := self.outbox.configure(rules):
            self._log.warn("notify.dropped", messages=lost, error="their channel is no longer in the settings")
        if (channels := list(self.outbox.queues)) != before:
            self._journal.put(_STATE + "channels", channels or None)

    @property
    def tells_of_crashes(self) -> bool:
        return bool(self.outbox.queues or self._triggers.listening("event", "crash"))

    def mark_running(self) -> None:
        """Leaves a mark in the store that only `mark_stopped` removes, and tells of one that the last process left."""
        if self._last_start is not None:
            self.post(notices.crashed(self._last_start, len(self._runs.live)))
        is_wanted = self.tells_of_crashes
        if is_wanted != self._is_marked or self._last_start is not None:
            self._journal.put(_STATE + "running", self._runs.now if is_wanted else None)
        self._last_start, self._is_marked = None, is_wanted

    def mark_stopped(self) -> None:
        if self._is_marked:
            self._journal.put(_STATE + "running", None)

    def post(
        self, notice: Notice, lineage: Lineage = _NO_RUN, but_for: Queue | None = None, about: Run | None = None
    ) -> None:
        """Raises a notice, in a pass of the loop or in a change that was submitted to the inbox.

        `lineage` is that of the run which it is `about`.
        """
        self._enqueue(notice, but_for, about)
        self._offer(notice, lineage)

    async def catch_up(self, records: Iterable[tuple[Run, Record]], is_repeatable: Callable[[Call], bool]) -> None:
        """Raises what these new records call for, and fires the `event` starts of all notices since the last call."""
        for run, record in records:
            match record.event:
                case Requested(key, AskPerson() as ask) if key in run.waits:
                    await self._post_about(
                        run, notices.request_opened(_workflow_of(run), run.id, request_id(run.id, key, ask), ask)
                    )
                case Resolved(key, Decision("expired")):
                    await self._on_expiry(run, key)
                case StepEnded(key, status, output, error) if self._is_heard_as_subagent(run, key, status):
                    await self._offer_about(
                        run, "subagent.finished", step=key, status=status, output=output, error=error or None
                    )
                case Resolved(_, Reply() | Deferred() | Failure("exhausted_tokens" | "exhausted_cost")):
                    self._check_budget()  # Even with no reply, since a limit may have been lowered.
                case Resolved(key, InDoubt() | ToolOutput(error="unknown")):
                    for call in [call for asked, call in run.unanswered.values() if asked == key]:
                        if not is_repeatable(call):
                            await self._post_about(run, notices.call_in_doubt(_workflow_of(run), run.id, call))
        for payload, lineage in self._to_fire[:]:
            await self._fire(payload, lineage)
        self._to_fire.clear()  # With any that the firing itself raised, as when a start is denied its run.

    def offer(self, event: Occurrence, cause: Lineage = _NO_RUN, **fields: Json) -> None:
        """Lines up an event of which no person is told, for the `event` starts that listen for it."""
        if cause.depth < _REACTING and self._triggers.listening("event", event):
            self._to_fire.append(({"event": event, "workflow": None} | fields, Lineage(cause.job, depth=_REACTING)))

    def send(self, run: Run, effect: Notify) -> int:
        """Queues the message of a `notify` step, and returns for how many channels. Raises `Denied`."""
        workflow = _workflow_of(run)
        title = clip(" ".join(self._filled_in(effect.title).split()), _LONGEST_TITLE) or workflow
        notice = Notice("message", title, text=self._filled_in(effect.text), workflow=workflow, run=run.id)
        if not notice.text.strip():
            raise Denied("its text is empty")
        if not (channels := self._enqueue(notice)):
            raise Denied(f"no channel under notify takes the messages of {workflow}")
        return channels

    def find_request(self, request: str) -> OpenRequest | None:
        for (run, key), ask in self._runs.waiters.on("person", request).items():
            assert isinstance(ask, AskPerson)
            return OpenRequest(self._links.url(run, key, ask))
        return None

    async def _take_in_outbox(self, changed: dict[str, Json]) -> None:
        self.outbox.take_in(msgspec.convert(changed, dict[str, Entry | None]))

    async def _take_in_budget_told(self, changed: dict[str, Json]) -> None:
        self._budget_told = changed[""] or []

    async def _post_about(self, run: Run, notice: Notice) -> None:
        self.post(notice, await self._lineage_of(run), about=run)

    async def _offer_about(self, run: Run, event: Occurrence, **fields: Json) -> None:
        self.offer(event, await self._lineage_of(run), run=run.id, workflow=_workflow_of(run), **fields)

    async def _on_expiry(self, run: Run, key: str) -> None:
        if (node := run.find(key)) and isinstance(ask := node.effect, AskPerson):
            await self._offer_about(run, "human.timeout", request=request_id(run.id, key, ask), question=ask.question)

    def _is_heard_as_subagent(self, run: Run, key: str, status: str) -> bool:
        is_heard = status not in ("skipped", "pruned") and self._triggers.listening("event", "subagent.finished")
        return bool(is_heard) and is_a_subagent(run, key)

    async def _lineage_of(self, run: Run) -> Lineage:
        summary = self._runs.live.get(run.id) or await self._journal.summary(run.id)  # It may have ended in this pass.
        assert summary is not None
        return summary.lineage

    def _enqueue(self, notice: Notice, but_for: Queue | None = None, about: Run | None = None) -> int:
        if queues := [
            queue for queue in self.outbox.takers(notice.event, notice.workflow, notice.to) if queue is not but_for
        ]:
            spared = self._own_words() | (words_of_workflow(about) if about else set())
            notice = made_safe(notice, self._log, spared)
        for queue in queues:
            queue.add(notice, self._runs.now)
        return len(queues)

    def _filled_in(self, parts: tuple[str | Quoted, ...]) -> str:
        """The effect has been through the journal's redaction."""
        pieces = (each if isinstance(each, str) else defused(each.text[:LONGEST_TEXT]) for each in parts)
        return clip("".join(pieces), LONGEST_TEXT)

    def _offer(self, notice: Notice, cause: Lineage, event: Occurrence | None = None, **more: Json) -> None:
        """Lines the notice up for the `event` starts that listen for it, or else for this `event`."""
        if cause.depth >= _REACTING or not self._triggers.listening("event", event or notice.event):
            return
        payload: dict[str, Json] = {"event": event or notice.event, "title": notice.title, "over": notice.is_over}
        payload["detail"] = self._log.redactor.with_markers(notice.detail or notice.text)
        payload |= {"workflow": notice.workflow or None, "run": notice.run or None, "request": notice.request or None}
        self._to_fire.append((payload | more, Lineage(cause.job, depth=_REACTING)))

    async def _fire(self, payload: dict[str, Json], lineage: Lineage) -> None:
        for trigger in self._triggers.listening("event", payload["event"]):
            if trigger.entry.workflow.name != payload["workflow"] and trigger.wants(payload):
                await trigger.fire(payload, payload["event"], lineage)

    def _check_budget(self) -> None:
        """Tells once that a limit is near, and once that it is reached, for each window and each size of the limit."""
        allowances = self._budget.allowances(self._runs.now)
        low = {
            f"{each.name}{each.scope} {each.renews_at} {each.limit} {each.is_spent}": each
            for each in allowances
            if each.used >= _NEARLY * each.limit
        }
        for state, allowance in low.items():
            if state not in self._budget_told:
                self.post(notice := notices.budget_running_out(allowance, self._budget.limits.degrade_to))
                if allowance.is_spent:
                    self._offer(notice, _NO_RUN, "budget.exhausted")
        if list(low) != self._budget_told:
            self._budget_told = list(low)
            self._journal.put(_STATE + "budget", self._budget_told or None)

    def _on_missed(self, missed: Missed) -> None:
        """If runs are what fire the start, then the one that it missed may descend from a notice."""
        trigger = self._triggers.armed.get(f"{missed.workflow}/{missed.start}")
        may_descend = trigger is not None and trigger.step.kind in ("event", "signal")
        self.post(notices.trigger_missed(missed), Lineage(depth=_REACTING if may_descend else 0))

    async def _on_end(self, summary: RunSummary, run: Run) -> None:
        assert run.ended is not None
        ended = run.ended
        event: NoticeEvent = "run.completed" if ended.status == "completed" else "run.failed"
        is_wanted = self.outbox.takers(event, summary.workflow) or self._triggers.listening("event", event)
        if ended.status == "cancelled" or not is_wanted:
            return
        in_words = notices.run_completed if ended.status == "completed" else notices.run_failed
        notice = in_words(summary.workflow, run.id, ended)
        if self._enqueue(notice, about=run):
            self.endings.add(ended.status)
        self._offer(notice, summary.lineage, status=ended.status, output=ended.output, error=ended.error or None)


def made_safe(notice: Notice, log: Log, spared: Container[str] = ()) -> Notice:
    """The notice, redacted, cut and defused. Secrets go first, since one that was cut or defused would not be found."""
    longest = LONGEST_TEXT if notice.event == "run.completed" else _LONGEST_DETAIL
    title, detail, text = log.redactor.with_markers((notice.title, notice.detail, notice.text))
    return replace(notice, title=title, detail=defused(abridge(detail, longest), spared), text=text)


def _workflow_of(run: Run) -> str:
    return str(run.defined.workflow["name"])
