"""The Overview's row for each workflow: what starts it, when it is next due, and its latest runs."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from agentd.base.text import count
from agentd.base.times import timestamp
from agentd.base.units import show_duration
from agentd.journal.activity import WorkflowActivity
from agentd.journal.summary import RunSummary
from agentd.listener.api.overview.endings import Endings, runs_link, tone_of
from agentd.runtime.access import Principal
from agentd.runtime.control import ops
from agentd.runtime.instance import Instance
from agentd.workflow.step import Step
from agentd.workflow.steps import starts

STRIP = 30
"""How many runs a strip holds."""
_MOST_UNFINISHED_IN_STRIP = 10


def workflow_rows(
    instance: Instance, activity: Mapping[str, WorkflowActivity], who: Principal
) -> Iterator[ops.WorkflowRow]:
    """In the order of the settings. Conversations have a row once there has been one."""
    registry, runs, due = instance.registry, instance.runs, due_times(instance)
    unfinished = defaultdict[str, list[RunSummary]](list)
    for run in runs.live.values():
        unfinished[run.workflow].append(run)
    for name, of_workflow in activity.items():
        if (entry := registry.entries.get(name)) is None:  # A reload came during the query.
            continue
        live = unfinished[name][-_MOST_UNFINISHED_IN_STRIP:]
        strip = [_mark(run, run.status, run.updated_at) for run in reversed(of_workflow.latest)]
        strip = [*strip, *(_mark(run, runs.status_of(run), run.started_at) for run in live)][-STRIP:]
        is_chat = entry is registry.conversation
        if is_chat and not strip:
            continue
        yield ops.WorkflowRow(
            name=name,
            description="Turns in the chat." if is_chat else entry.workflow.description,
            starts="on a message" if is_chat else _starts_in_words([step for _, step in entry.workflow.starts()]),
            due=timestamp(due[name]) if name in due else None,
            strip=strip,
            strip_in_words=_strip_in_words(strip),
            recent=Endings.of(of_workflow.recent).in_words(),
            can_run=not is_chat and who.may_run(name),
            link=runs_link(workflow=name),
        )


def due_times(instance: Instance) -> dict[str, float]:
    """When each workflow is next to start, of those that have such a time."""
    due: dict[str, float] = {}
    for trigger in instance.triggers.armed.values():
        if (at := trigger.due_at) is not None:
            name = trigger.entry.workflow.name
            due[name] = min(at, due.get(name, at))
    return due


def _mark(run: RunSummary, status: str, at: float) -> ops.RunMark:
    return ops.RunMark(run.id, status, tone_of(status), timestamp(at))


def _strip_in_words(strip: list[ops.RunMark]) -> str:
    if not strip:
        return "No runs yet"
    statuses = Counter(mark.status.replace("_", " ") for mark in strip).most_common()
    return f"The last {count(len(strip), 'run')}: " + ", ".join(f"{number} {status}" for status, number in statuses)


def _starts_in_words(steps: list[Step]) -> str:
    """Any workflow can be run by hand, so that is said only of one that nothing else starts."""
    automatic = [_start_in_words(step) for step in steps if not isinstance(step, starts.Manual)]
    return ", ".join(dict.fromkeys(automatic)) or "by hand"


def _start_in_words(step: Step) -> str:
    match step:
        case starts.Schedule() if step.every:
            return f"every {show_duration(step.every)}"
        case starts.Schedule() if step.cron:
            return f"cron {step.cron} {step.tz}"
        case starts.Schedule():
            return "at a set time"
        case starts.Subscribe():
            return f"on {step.uri}"
        case starts.Signal():
            return f"on the signal {step.topic}"
        case starts.Loop():
            return "in a loop"
        case starts.Once():
            return "once"
    return " ".join(filter(None, (step.kind, getattr(step, "topic", ""))))
