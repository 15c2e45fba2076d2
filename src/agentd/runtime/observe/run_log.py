"""Telemetry about runs, told from their records once those are saved."""

from msgspec.structs import asdict

from agentd.base import effects, events, outcomes
from agentd.base.effects import Effect
from agentd.base.events import Record
from agentd.base.outcomes import Outcome
from agentd.base.redaction import first_marker
from agentd.base.times import timestamp
from agentd.runtime.effects.executor import EffectExecutor
from agentd.runtime.runs.manager import Runs
from agentd.telemetry.log import Log
from agentd.tools.call_policy import tool_name
from agentd.workflow.approvals import proposal_of
from agentd.workflow.caching import LOOKUP, TOO_LARGE
from agentd.workflow.node import REDACTED
from agentd.workflow.people import request_id
from agentd.workflow.state import Run

_NEVER_TOLD = events.Assigned, events.StepStarted, events.Offered
_UNDECIDED = {
    "expired": "nobody answered in time",
    "unanswerable": "a job can ask a person only on a terminal, or with store.kind: file",
}


class RunLogger:
    """Turns each saved record of a run into the log lines that tell of it."""

    def __init__(self, executor: EffectExecutor, runs: Runs, log: Log) -> None:
        self._executor = executor
        self._runs = runs
        self._log = log

    def settled(self, run: Run, key: str, effect: Effect, outcome: Outcome) -> None:
        if isinstance(effect, effects.CallTool | effects.ReadResource) and isinstance(outcome, outcomes.ToolOutput):
            log = self._executor.log_for(run, key)
            why = {"error": outcome.text} if outcome.by_rule else log.content(error=outcome.text)
            log.warn("tool.refused", server=effect.server, tool=tool_name(effect), **why)
        elif isinstance(effect, effects.StartRun | effects.CallPeer) and isinstance(outcome, outcomes.ToolOutput):
            self._executor.log_for(run, key).warn("tool.refused", tool=proposal_of(effect).tool, error=outcome.text)
        elif isinstance(effect, effects.AskPerson) and effect.reason and outcome == outcomes.Decision("unanswerable"):
            self._executor.log_for(run, key).warn("tool.refused", tool=effect.tool, error=effect.reason)
        elif isinstance(effect, effects.DefineWorkflow) and isinstance(outcome, outcomes.Done):
            self._executor.log_for(run, key).info("workflow.defined", workflow=effect.definition["name"])

    def tell(self, run: Run, record: Record) -> None:
        event = record.event
        if self._is_routine(event):
            return
        log, workflow = self._log.bind(run_id=run.id), run.defined.workflow["name"]
        if marker := _redacted_in(run, event, self._log.redactor.markers):
            key = event.key if isinstance(event, events.Resolved) else None
            log.warn("secret.redacted", workflow=workflow, marker=marker, key=key)
        match event:
            case events.RunStarted():
                summary = self._runs.live.get(run.id)
                conversation = (summary and summary.lineage.conversation) or None
                log.info("run.start", workflow=workflow, start=event.start, by=event.by, conversation=conversation)
            case events.Retried():
                log.info("run.retry", workflow=workflow, by=event.by)
            case events.StepEnded() if not run.config.is_bare or "/" in event.key:
                level = "warn" if event.error else "debug"
                log.emit(
                    level, "step.end", workflow=workflow, step=event.key, status=event.status, error=event.error or None
                )
            case events.Requested(_, effects.Sleep(until, is_timeout=False)):
                log.info("run.sleep", duration_ms=round((until - record.at) * 1000))
            case events.Requested(_, effects.Emit(step, note)):
                log.info("run.emit", workflow=workflow, step=step, **log.content(note=note or None))
            case events.Requested(key, effects.AwaitSignal(name)) if key in run.waits:
                log.info("run.wait", on="signal", name=name)
            case events.Requested(key, effects.AwaitResource(_, uri)) if key in run.waits:
                log.info("run.wait", on="resource", name=uri)
            case events.Requested(key, effects.AwaitRun(other)) if key in run.waits:
                log.info("run.wait", on="run", name=other)
            case events.Requested(key, effects.AwaitRecovery(outage)) if key in run.waits:
                log.info("run.wait", on="outage", name=outage.dependency, since=timestamp(outage.since))
            case events.Requested(key, effects.AskPerson() as ask) if key in run.waits:
                content = log.content(question=ask.question, arguments=ask.arguments)
                log.info("request.open", id=request_id(run.id, key, ask), tool=ask.tool, **content)
            case events.Resolved(key, outcomes.Decision(verdict)) if verdict in _UNDECIDED:
                log.warn("request.close", id=_request_at(run, key), verdict=verdict, error=_UNDECIDED[verdict])
            case events.Resolved(key, outcomes.Decision() as decision):
                log.info("request.close", id=_request_at(run, key), verdict=decision.verdict, by=decision.by or None)
            case events.Resolved(_, outcomes.Deferred(_, instead)) if instead:
                log.warn("budget.degrade", workflow=workflow, model=instead)
            case events.Resolved(_, outcomes.Deferred(until)):
                log.warn("budget.wait", duration_ms=round((until - record.at) * 1000))
            case events.Resolved(key, outcomes.InDoubt()):
                log.warn("call.in_doubt", key=key)
            case events.Resolved(key, outcomes.Done(hit)) if hit and key.endswith(LOOKUP):
                log.info("cache.hit", workflow=workflow, step=key.rpartition("/")[0], from_run=hit["run"])
            case events.Noted(key, size) if key.endswith(TOO_LARGE):
                error = "the output is over 1 MiB, so it was not cached"
                log.warn("cache.skipped", workflow=workflow, step=key.rpartition("/")[0], bytes=size, error=error)
            case events.Compacted(key):
                log = self._executor.log_for(run, key)
                log.info("context.compacted", shrunk=event.shrunk, summarised=event.summarised)
            case events.CallDropped(key, tool, reason):
                log = self._executor.log_for(run, key)
                log.warn("tool.refused", tool=tool, **log.content(error=reason))
            case events.RunEnded():
                log.emit(
                    "info" if event.status in ("completed", "cancelled") else "warn",
                    "run.end",
                    workflow=workflow,
                    status=event.status,
                    error=event.error or None,
                    steps=event.steps,
                    **asdict(event.usage),
                    duration_ms=round(max(0, record.at - run.started_at) * 1000),
                )

    def _is_routine(self, event: events.Event) -> bool:
        """Most records tell of nothing, and are passed over quickly."""
        if isinstance(event, events.StepEnded):
            return not event.error and self._log.level != "debug"
        if isinstance(event, events.Noted):
            return not event.key.endswith((REDACTED, TOO_LARGE))
        return isinstance(event, _NEVER_TOLD)


def _redacted_in(run: Run, event: events.Event, ours: frozenset[str]) -> str | None:
    """The marker in what has just come into a run, or in what it has just computed."""
    match event:
        case events.RunStarted():
            return first_marker([event, run.defined], ours)
        case events.Resolved() | events.Signalled() | events.Steered():
            return first_marker(event, ours)
        case events.Noted(key, marker) if key == REDACTED:
            return str(marker)
    return None


def _request_at(run: Run, key: str) -> str | None:
    """The id of the request at this key, unless a retry has already taken it back."""
    node = run.find(key)
    return request_id(run.id, key, node.effect) if node and isinstance(node.effect, effects.AskPerson) else None
