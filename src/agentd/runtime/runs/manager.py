"""The manager of the instance's runs, through which every record reaches the journal.

Nothing here starts an effect, so it also serves `agentd runs` when no supervisor is up.
"""

import math
import secrets
import time
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Awaitable, Callable, Container, Iterable

from msgspec.structs import replace

from agentd.base.effects import AskModel, AwaitRun
from agentd.base.events import (
    Abandoned,
    Cancelled,
    ClockSet,
    Defined,
    Idled,
    Noted,
    Record,
    Refreshed,
    Requested,
    Resolved,
    Retried,
    RunEnded,
    RunStarted,
    StepStarted,
)
from agentd.base.messages import Usage
from agentd.base.outcomes import Failure, Joined, Reply
from agentd.base.provenance import Provenance
from agentd.base.redaction import Redactor
from agentd.base.text import abridge
from agentd.base.values import Json
from agentd.journal.journal import Journal
from agentd.journal.reports import BadQuery, RunFilter, RunPage
from agentd.journal.summary import LIVE, Lineage, RunStatus, RunSummary
from agentd.runtime.access import Denied, Overloaded
from agentd.runtime.definitions.registry import Entry, WorkflowRegistry
from agentd.runtime.runs.admission import Admission
from agentd.runtime.runs.chains import check_chain
from agentd.runtime.runs.clock import ClockStep
from agentd.runtime.runs.lines import stored_key
from agentd.runtime.runs.waiters import Waiters
from agentd.workflow.cel import DataError, wary_of
from agentd.workflow.definition import Workflow
from agentd.workflow.execution import Advance, Execution, Input
from agentd.workflow.node import HELD_UP, SUBAGENT_KINDS
from agentd.workflow.state import Run

MOST_QUEUED = 20_000
_LOW_STRIDE = 4
"""A run of low priority advances by about this many records at a time."""
_KEPT_IN_MEMORY = 32
"""How many runs without a slot stay loaded, in case they wake soon."""

OnSpend = Callable[[str, Usage | None, float], None]
"""Is told of a model call's workflow, what it used, and when. What it used is `None` if no reply came."""
OnMirror = Callable[[RunSummary | None, RunSummary | None], None]
"""Is told of a run that another replica has changed: as it was, and as it is now. Each is `None` unless it is live."""


def new_run_id() -> str:
    """A new id. Ids sort by age, so that runs queued in one instant keep their order across a restart."""
    return f"{time.time_ns() // 1000:x}{secrets.token_hex(3)}"


class Runs:
    """The instance's unfinished runs: it starts them, posts events to them, and stages what they record.

    Its methods must be called one at a time, and `journal.commit` called before anyone is told of a change.
    """

    def __init__(
        self,
        journal: Journal,
        registry: WorkflowRegistry,
        redactor: Redactor,
        admission: Admission,
        on_spend: OnSpend,
        job: str,
    ) -> None:
        self.journal = journal
        self.registry = registry
        self.admission = admission
        self.waiters = Waiters()
        self.timers = self.waiters
        """The waits whose alarms this process must ring. On one machine that is all of them."""
        self.live: dict[str, RunSummary] = {}
        self.executing = admission.executing
        """The workflow of each run that executes in this process."""
        self.job = job
        """The id of the job that this process is, if it is one. Every run that starts here is part of it."""
        self.now = time.time()
        self.ready: OrderedDict[str, None] = OrderedDict()
        """Runs that hold a slot and can advance."""
        self.held: dict[str, float] = {}
        """Runs that may not begin before `release`, unless they get their slot at the time given here."""
        self.outbox: list[tuple[Run, Record]] = []
        """The records that are staged. Observers are told of them once they are saved."""
        self.changed: dict[str, RunSummary] = {}
        """The same for summaries."""
        self.on_end: list[Callable[[RunSummary, Run], Awaitable[None]]] = []
        self.on_retry: list[Callable[[RunSummary], Awaitable[None]]] = []
        self.on_cancel: list[Callable[[RunSummary], Awaitable[None]]] = []
        """Each is called just before a run is cancelled, and may still post to it."""
        self.on_mirror: list[OnMirror] = []
        self.on_spend = on_spend
        self.redactor = redactor
        self._loaded: dict[str, Execution] = {}
        self._model_calls: set[tuple[str, str]] = set()
        """Those in flight, by run and key."""
        self._excused: dict[str, float] = {}
        """Seconds for which the supervisor has stalled, that each executing run has yet to record."""
        self._unfinished: dict[str, dict[str, None]] = defaultdict(dict)
        """The runs of each workflow, oldest first."""

    def adopt(self, summaries: Iterable[RunSummary]) -> None:
        """Takes on runs from the journal. One that was running has lost its slot, with its supervisor."""
        summaries = list(summaries)
        lined_up = {each.id: self.admission.lines.join(each) for each in sorted(summaries, key=lambda it: it.place)}
        for summary in summaries:
            self.live[summary.id] = lined_up[summary.id]
            self._unfinished[summary.workflow][summary.id] = None
            self.waiters.update(None, summary)
            if summary.status != "waiting":
                self.admission.enqueue(summary.id, summary.workflow)

    async def start(self, entry: Entry, started: RunStarted, lineage: Lineage, run_id: str | None = None) -> str:
        """Records a run, which then queues for a slot. Raises `Denied`."""
        workflow = entry.workflow.name
        check_chain(lineage.depth)
        self.check_queue()
        started, key = self.keyed(entry, started)
        if lineage.conversation:
            started = replace(started, principal=lineage.owner, conversation=lineage.conversation)
        await self._make_room(workflow, key)
        config = replace(entry.config, utc_offset=time.localtime(self.now).tm_gmtoff)
        defined = self.redactor.with_markers(Defined(entry.workflow.source, config))
        first = Record(self.now, defined)
        run = Run(run_id or new_run_id(), first)
        lineage = replace(lineage, job=lineage.job or self.job)
        self.adopt([RunSummary(run.id, workflow, "queued", self.now, 0, lineage, key=key)])
        # If redaction altered its instruction, it follows what was recorded, as it would after a restart.
        followed = entry.workflow if defined.workflow == entry.workflow.source else None
        await self._begin(self._execution(run, followed), first, started)
        return run.id

    def keyed(self, entry: Entry, started: RunStarted) -> tuple[RunStarted, str]:
        """A run's `concurrency.key`, with its start. If the key cannot be worked out, that start fails the run."""
        if entry.workflow.concurrency.key is None:
            return started, ""
        with wary_of(self.redactor.markers):
            started, key = entry.workflow.keyed(started, entry.config.vars)
        return started, stored_key(self.redactor.with_markers(key))

    async def start_by_hand(
        self,
        workflow: str,
        inputs: Json,
        by: str,
        lineage: Lineage,
        run_id: str | None = None,
        *,
        provenance: Provenance | None = None,
    ) -> str:
        """Without a `provenance`, the inputs are a stranger's. Raises `Denied`."""
        entry = self.registry.named(workflow)
        try:
            with wary_of(self.redactor.markers):
                started = entry.workflow.started_by_hand(inputs, by, entry.config.vars)
        except DataError as error:
            raise Denied(str(error)) from None
        return await self.start(entry, replace(started, provenance=provenance), lineage, run_id)

    def check_queue(self) -> None:
        """Raises `Overloaded` if no further run may queue."""
        if self.admission.queued + self.admission.lines.behind >= MOST_QUEUED:
            raise Overloaded(f"{MOST_QUEUED:,} runs are queued, which is the limit")

    async def take_up(self, summary: RunSummary, run: Run, retried: Retried) -> None:
        """Has a run that ended queue for a slot again."""
        self.adopt([replace(summary, status="queued", updated_at=0, error="")])
        self._loaded[run.id] = self._execution(run)
        await self.post(run.id, retried)
        for react in self.on_retry:
            await react(self.live[run.id])

    async def post(self, run_id: str, event: Input | None) -> None:
        """Records an event for a live run. Secrets are redacted here, whatever they came in."""
        execution = await self._load(run_id)
        records = self._idle(execution) + execution.accept(self.redactor.with_markers(event), self.now)
        await self._absorb(execution, records)

    def hold(self, run_id: str, *, is_stale: bool) -> None:
        """Keeps a run from beginning with a payload that is out of date, or will be unless it begins at once."""
        self.held[run_id] = -math.inf if is_stale else self.now
        self.ready.pop(run_id, None)

    async def release(self, run_id: str, refreshed: Refreshed | None) -> None:
        del self.held[run_id]
        is_news = refreshed and refreshed.started != (await self.loaded(run_id)).started
        await self.post(run_id, refreshed if is_news else None)

    async def follow_clock(self, step: ClockStep) -> None:
        """Moves every run's timers with a clock that has been set, and charges no deadline for it."""
        for summary in list(self.live.values()):
            execution = await self._load(summary.id)
            records = self._idle(execution, now=self.now - step.seconds)
            event = ClockSet(step.seconds, step.shift_for(execution.run.updated_at))
            await self._absorb(execution, records + execution.accept(event, self.now))
            if summary.id in self.live:  # A summary from the future would pass for a setback at the next start.
                self._keep(replace(self.live[summary.id], updated_at=self.now), execution.run)

    def would_deadlock(self, run_id: str, awaited: str) -> bool:
        """Whether a run that waited for another would be waiting, by way of a `concurrency.key`, for itself."""
        return bool(self.admission.lines.behind) and run_id in self._needed_by(awaited)

    def _needed_by(self, run_id: str) -> list[str]:
        """A run, and all those that must end before it can."""
        needed = [run_id]
        for each in needed:  # The list grows as it is walked.
            waits = self.live[each].waits.values() if each in self.live else ()
            blockers = [self.admission.lines.held_by(each), *(it.run for it in waits if isinstance(it, AwaitRun))]
            needed += [other for other in blockers if other and other not in needed]
        return needed

    async def admit(self) -> None:
        while run_id := self.admission.admit(self.now):
            if self.held.get(run_id) == self.now:
                del self.held[run_id]
            await self._resume(await self._load(run_id))

    def hurry_if_high(self, run_id: str) -> None:
        """Has a `high` run that is `ready` advance before all others, once."""
        if run_id in self.ready and self._loaded[run_id].run.config.priority == "high":
            self.ready.move_to_end(run_id, last=False)

    def excuse(self, seconds: float) -> None:
        """Charges a stall to no deadline. Each run records it with its next event, so a stall costs no write."""
        self._excused = {run_id: self._excused.get(run_id, 0) + seconds for run_id in self.executing}

    def is_low(self, run_id: str) -> bool:
        """Whether a run that is `ready` has low priority."""
        return self._loaded[run_id].run.config.priority == "low"

    async def advance(self, run_id: str) -> tuple[Run, Advance]:
        execution = self._loaded[run_id]
        idled = self._idle(execution)
        advance = execution.advance(None, self.now, _LOW_STRIDE if self.is_low(run_id) else None)
        await self._absorb(execution, idled + advance.records)
        return execution.run, advance

    async def cancel(self, run_id: str, reason: str) -> bool:
        if (summary := self.live.get(run_id)) is None:
            return False
        for hook in self.on_cancel:
            await hook(summary)
        await self.post(run_id, Cancelled(reason))
        return True

    async def outcome_of(self, run_id: str) -> RunEnded | None:
        """How a run ended, if it has. Of a pruned run with a chosen id, only the status is left."""
        summary = await self.journal.summary(run_id)
        if summary is None or summary.status in ("queued", "running", "waiting"):
            return None
        records = await self.journal.read(run_id)
        ended = records[-1].event if records else RunEnded(summary.status, None, summary.error, summary.usage)
        assert isinstance(ended, RunEnded)
        return ended

    def status_of(self, summary: RunSummary) -> RunStatus:
        """A run's status now. One that was stored as running is queued, if its slot went with its supervisor."""
        has_lost_its_slot = summary.status == "running" and summary.id not in self.admission.executing
        return "queued" if has_lost_its_slot else summary.status

    async def page(
        self,
        wanted: RunFilter,
        limit: int | None,
        *,
        cursor: str | None = None,
        offset: int = 0,
        journal: Journal | None = None,
    ) -> RunPage:
        """A page of runs, filtered by `status_of`. `journal` may be of an earlier generation. Raises `Denied`."""
        executing = frozenset(self.admission.executing)
        try:
            return await (journal or self.journal).page(
                wanted, limit, cursor=cursor, offset=offset, executing=executing
            )
        except BadQuery as error:
            raise Denied(str(error)) from None

    def census(self) -> dict[str, int]:
        """How many unfinished runs have each status."""
        counts = Counter[str](map(self.status_of, self.live.values()))
        return {status: counts[status] for status in LIVE}

    async def loaded(self, run_id: str) -> Run:
        return (await self._load(run_id)).run

    async def _begin(self, execution: Execution, first: Record, started: RunStarted) -> None:
        self._loaded[execution.run.id] = execution
        self.journal.append(execution.run.id, 0, [first])
        await self.post(execution.run.id, started)

    async def _resume(self, execution: Execution) -> None:
        """Has a run that has got its slot go on from where it was."""
        run_id = execution.run.id
        for key, effect in execution.orphans.items():  # Before any run advances, so the budget knows of them all.
            if isinstance(effect, AskModel):
                self.on_spend(self.live[run_id].workflow, None, self.now)
                self._model_calls.add((run_id, key))
        await self._absorb(execution, self._idle(execution, admitted=True))
        self.hurry_if_high(run_id)

    async def _make_room(self, workflow: str, key: str) -> None:
        concurrency = self.registry.entries[workflow].workflow.concurrency
        if concurrency.key and concurrency.on_overflow != "queue":
            for rival in reversed(self.admission.lines.runs_with(workflow, key)):
                if concurrency.on_overflow == "drop":
                    raise Overloaded(f"{workflow} already has an unfinished run with the key {key!r}")
                await self.cancel(rival, "replaced by a newer run")
            return
        if concurrency.on_overflow == "queue" or len(self._unfinished[workflow]) < concurrency.max_runs:
            return
        if concurrency.on_overflow == "drop":
            raise Overloaded(f"{workflow} already has its limit of {concurrency.max_runs} unfinished runs")
        await self.cancel(next(iter(self._unfinished[workflow])), "replaced by a newer run")

    def _execution(self, run: Run, workflow: Workflow | None = None) -> Execution:
        return Execution(
            run,
            workflow,
            in_flight=self._in_flight(run.id),
            redact=self.redactor.with_markers,
            markers=lambda: self.redactor.markers,
            computes_apart=lambda key: None,
        )

    def _in_flight(self, run_id: str) -> Container[str]:
        """The keys of the work that is under way for a run which is being loaded."""
        return ()

    def _is_being_executed(self, run_id: str) -> bool:
        return run_id in self.executing

    async def _load(self, run_id: str) -> Execution:
        if (execution := self._loaded.pop(run_id, None)) is None:
            execution = self._execution(Run.fold(run_id, await self.journal.read(run_id)))
        if len(self._loaded) > len(self.executing) + _KEPT_IN_MEMORY:
            self._loaded.pop(next(each for each in self._loaded if each not in self.executing)).close()
        self._loaded[run_id] = execution
        return execution

    def _idle(self, execution: Execution, admitted: bool = False, now: float | None = None) -> list[Record]:
        """Records any time that a run lost to a stall or spent without a slot, so that its deadline leaves it out."""
        run, now = execution.run, self.now if now is None else now
        had_slot = self._is_being_executed(run.id) and not admitted
        if (stall := self._excused.pop(run.id, 0)) and had_slot:
            return execution.accept(Idled(stall), now)
        if had_slot or self.live[run.id].status == "waiting" or now <= run.updated_at:
            return []
        return execution.accept(Idled(now - run.updated_at), now)

    async def _absorb(self, execution: Execution, records: list[Record]) -> None:
        """Stages records and the summary that they lead to."""
        run = execution.run
        if records:
            self.journal.append(run.id, run.length - len(records), records, self.live[run.id].workflow)
            self.outbox += ((run, record) for record in records)
            self._charge(run, records)
        old, status = self.live[run.id], self._place(run.id, bool(run.work or execution.is_ready), run.ended)
        self.ready.pop(run.id, None)
        if run.id in self.executing and execution.is_ready and run.id not in self.held:
            self.ready[run.id] = None
        is_held_up = run.root.is_held_up and not run.ended
        self._summarise(run, status, is_held_up, starts_a_subagent(records))
        if run.ended:
            self._loaded.pop(run.id).close()
            await self._end(run, run.ended)
        await self._review_awaited_runs(run, old, records)
        if is_held_up != old.is_held_up:
            for awaited in {run.id, *self.admission.lines.runs_with(old.workflow, old.key)}:
                for waiter, key in self.waiters.on("run", awaited):
                    await self._tell_held_up(waiter, key, awaited)

    def _summarise(self, run: Run, status: RunStatus, is_held_up: bool, has_spawned: bool) -> None:
        """Brings a run's summary up to date. If only its totals have changed, they are shown but not saved."""
        old = self.live[run.id]
        has_changed = (status, run.waits, is_held_up) != (old.status, old.waits, old.is_held_up)
        if has_changed or has_spawned or not old.updated_at:
            summary = replace(
                old,
                status=status,
                updated_at=self.now,
                waits=dict(run.waits),
                steps=run.root.steps,
                usage=run.root.usage,
                error=abridge(run.ended.error, 500) if run.ended else "",
                has_subagents=old.has_subagents or has_spawned,
                is_held_up=is_held_up,
            )
            self._keep(summary, run)
        elif (run.root.steps, run.root.usage) != (old.steps, old.usage):
            self.live[run.id] = replace(old, steps=run.root.steps, usage=run.root.usage)
            self.journal.show_totals(self.live[run.id])

    async def _review_awaited_runs(self, run: Run, old: RunSummary, records: list[Record]) -> None:
        """Cancels the runs that it owns and waits for no longer, and tells it if a newly awaited one is held up."""
        asked = {each.event.key: each.event.effect for each in records if isinstance(each.event, Requested)}
        for key, wait in (old.waits | asked).items():
            if not isinstance(wait, AwaitRun):
                continue
            if wait.owned and key not in run.waits:
                await self.cancel(wait.run, f"the run {run.id}, which started it, no longer waits for it")
            elif key in asked and self._is_held_up(wait.run):
                await self._tell_held_up(run.id, key, wait.run)

    def _charge(self, run: Run, records: list[Record]) -> None:
        """Tells of each model call that has ended. The provider also bills one that a cancel or a deadline cuts off."""
        workflow = self.live[run.id].workflow
        for record in records:
            match record.event:
                case Requested(key, AskModel()) if key in run.work:
                    self._model_calls.add((run.id, key))
                case Resolved(_, Reply() as reply):
                    self.on_spend(workflow, reply.usage, record.at)
                case Abandoned(key) | Resolved(key, Failure("deadline" | "killed")):
                    if (run.id, key) in self._model_calls:
                        self.on_spend(workflow, None, record.at)
            if isinstance(record.event, Resolved | Abandoned):
                self._model_calls.discard((run.id, record.event.key))

    def _is_held_up(self, run_id: str) -> bool:
        """Whether an outage holds a run up, or holds up the run that it is behind in its line."""
        summary = self.live.get(self.admission.lines.held_by(run_id) or run_id)
        return summary is not None and summary.is_held_up

    async def _tell_held_up(self, waiter: str, key: str, awaited: str) -> None:
        """Notes in a waiting run whether an outage holds up the run that it awaits, which stops its timeouts.

        Runs that wait for each other do not count as held up, or their timeouts would stay stopped for ever.
        """
        if waiter in self.live and key in self.live[waiter].waits:
            is_held_up = self._is_held_up(awaited) and waiter not in self._needed_by(awaited)
            await self.post(waiter, Noted(key + HELD_UP, is_held_up))

    def _place(self, run_id: str, is_busy: bool, ended: RunEnded | None = None) -> RunStatus:
        """Puts a run where it belongs: in its slot, in the queue, or nowhere."""
        workflow = self.live[run_id].workflow
        if ended or not is_busy:
            self.admission.leave(run_id, workflow)
            return ended.status if ended else "waiting"
        if run_id in self.admission.executing:
            return "running"
        self.admission.enqueue(run_id, workflow)
        return "queued"

    def _keep(self, summary: RunSummary, run: Run | None = None) -> None:
        self.waiters.update(self.live[summary.id], summary)
        self.live[summary.id] = self.changed[summary.id] = summary
        if run is None:
            self.journal.save(summary)
        else:
            self.journal.save(summary, run.started, run.ended)

    def _remove(self, run_id: str) -> RunSummary:
        """Takes a run out of the live ones, which lets the next with its key queue."""
        summary = self.live.pop(run_id)
        self._unfinished[summary.workflow].pop(run_id, None)
        if (first := self.admission.lines.leave(summary)) and self.status_of(self.live[first]) == "queued":
            self.admission.enqueue(first, summary.workflow)
        return summary

    async def _end(self, run: Run, ended: RunEnded) -> None:
        summary = self._remove(run.id)
        self.held.pop(run.id, None)
        for run_id, key in self.waiters.on("run", run.id):
            if run_id in self.live:
                await self.post(run_id, Resolved(key, joined(run.id, ended)))
        for react in self.on_end:
            await react(summary, run)


def starts_a_subagent(records: list[Record]) -> bool:
    return any(isinstance(each.event, StepStarted) and each.event.kind in SUBAGENT_KINDS for each in records)


def joined(run_id: str, ended: RunEnded | None) -> Joined | Failure:
    """The outcome of a wait for a run that has ended, or that does not exist."""
    if ended is None:
        return Failure("failed", f"there is no run {run_id!r} to wait for")
    return Joined(ended.status, ended.output, ended.error, ended.usage, ended.final, ended.provenance)
