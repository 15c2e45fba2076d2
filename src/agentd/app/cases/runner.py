"""Running a case in the simulator: starting its run, and judging what came of it."""

from msgspec.structs import replace

from agentd.app.cases.case import CONVERSATION, Case
from agentd.app.cases.outside import BY, Model, ScriptedOutside, step_of
from agentd.app.cases.requests import Outgoing, name_of_update, request_of
from agentd.app.cases.result import Call, Result, StepResult, unmet
from agentd.app.cases.script import Unscripted
from agentd.app.cases.servers import check_servers
from agentd.app.simulator.life import begin_life
from agentd.base import effects, events, outcomes
from agentd.base.errors import suggest
from agentd.base.provenance import TRUSTED
from agentd.journal.journal import Journal
from agentd.journal.reports import RunFilter
from agentd.journal.summary import Lineage
from agentd.runtime.access import Denied
from agentd.runtime.definitions.registry import Entry
from agentd.runtime.instance import Instance
from agentd.runtime.runs.manager import Runs
from agentd.runtime.settings.root import Settings
from agentd.workflow.cel import DataError


async def run_case(case: Case, settings: Settings, model: Model | None = None) -> Result:
    outside = ScriptedOutside(case, settings, model)
    result = Result(calls=outside.calls, asked=outside.asked, unjudged=case.rubrics)
    async with begin_life(outside) as life:
        try:
            check_servers(case, settings)
            await start(case, life.simulated.instance)
            await life.live()
            if case.run in life.runs.live:
                raise Unscripted(_why_stuck(life.runs))
        except (Unscripted, Denied, DataError) as error:
            result.problems.append(str(error))
        await life.simulated.save()
        await _read_journal(case, life.simulated.journal, result)
    result.problems = result.problems or list(unmet(case, result))
    result.problems = result.problems or list(outside.script.left_over())
    return result


async def start(case: Case, instance: Instance) -> None:
    """Starts the case's run, unless the store has it already. No other start fires. Raises `Denied` or `DataError`."""
    instance.triggers.armed.clear()
    if await instance.journal.summary(case.run) is None:
        for key, value in case.memory.items():
            await instance.use_memory(effects.UseMemory("set", key, value))
        for artifact_id, given in case.artifacts.items():
            effect = effects.CreateArtifact("", given.name, given.content, given.mime, given.encoding == "base64")
            await instance.artifacts.create(effect, "earlier", "the case", instance.runs.now, artifact_id)
        entry = _entry_for(case, instance.registry.entries)
        await instance.runs.start(entry, _first_event(case, entry), Lineage(), case.run)


def _why_stuck(runs: Runs) -> str:
    for wait in (wait for each in runs.live.values() for wait in each.waits.values()):
        if isinstance(wait, effects.AwaitSignal | effects.AwaitResource):
            name = f"signal {wait.name}" if isinstance(wait, effects.AwaitSignal) else name_of_update(wait)
            return f"The run waits for ever. Add under calls:\n- {{ call: {name}, result: ... }}"
    return "The run waits for ever, for another run."


async def _read_journal(case: Case, journal: Journal, result: Result) -> None:
    for summary in reversed((await journal.page(RunFilter(), None)).runs):
        asked: dict[str, effects.Effect] = {}
        for record in await journal.read(summary.id):
            match record.event:
                case events.Requested(key, effect):
                    asked[key] = effect
                case events.Resolved(_, outcomes.Reply(usage=usage)):
                    result.usage, result.turns = result.usage + usage, result.turns + 1
                case events.Resolved(key, outcomes.ToolOutput(text, error="refused")):
                    if isinstance(refused := asked[key], Outgoing):
                        result.refused.append(Call(*request_of(refused), step_of(key), error=text))
                case events.CallDropped(key, tool, reason):
                    result.refused.append(Call(tool.replace("__", ".", 1), {}, step_of(key), error=reason))
                case events.StepEnded(key, status, output, error) if summary.id == case.run:
                    result.steps[key] = StepResult(status, output, error)
                case events.RunEnded(status, output, error) if summary.id == case.run:
                    result.status, result.output, result.error = status, output, error
                    result.seconds = record.at - case.now


def _entry_for(case: Case, entries: dict[str, Entry]) -> Entry:
    """Raises `Denied`."""
    if case.workflow is None:
        if len(entries) != 1:
            raise Denied(f"The case must name its workflow: one of {', '.join(entries)}.")
        return next(iter(entries.values()))
    if case.workflow not in entries:
        raise Denied(f"The settings have no workflow named {case.workflow!r}. {suggest(case.workflow, entries)}")
    return entries[case.workflow]


def _first_event(case: Case, entry: Entry) -> events.RunStarted:
    """Raises `Denied` or `DataError`."""
    workflow, starts = entry.workflow, dict(entry.workflow.starts())
    start = case.start or workflow.manual_start or next(iter(starts))
    if start not in starts:
        raise Denied(f"{workflow.name} has no start named {start!r}. {suggest(start, starts)}")
    if case.inputs is None:
        payload = {} if case.payload is None and start == workflow.manual_start else case.payload
        started = workflow.started(start, payload, BY, entry.config.vars)
    elif (started := workflow.started_by_hand(case.inputs, BY, entry.config.vars)).start != start:
        started = replace(started, start=start, stands_in=True)
    is_trusted = case.inputs is not None if case.trusted is None else case.trusted
    return replace(started, provenance=TRUSTED if is_trusted else None, conversation=CONVERSATION)
