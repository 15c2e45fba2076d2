"""A notice, which is one thing that a person is to be told, and the words for each that agentd raises itself."""

from agentd.base.effects import AskPerson, Call
from agentd.base.events import RunEnded
from agentd.base.fields import fields_of
from agentd.base.notices import NoticeEvent
from agentd.base.status import Status
from agentd.base.text import count
from agentd.base.times import timestamp
from agentd.base.units import show_duration
from agentd.base.values import Json, Value, as_text
from agentd.runtime.runs.answers import draft_of, kind_of
from agentd.runtime.runs.budget import Allowance
from agentd.runtime.triggers.kinds import Missed

_REMEDIES: dict[Status, str] = {
    "intelligence_unavailable": "Check the model's endpoint, its key and its credit.",
    "mcp_unavailable": "Check that the server is up, and that its settings are right.",
    "invalid_config": "Mend the settings, and check them with --validate-config.",
    "exhausted_steps": "If the work was sound, raise its limit on steps.",
    "exhausted_tokens": "If the work was sound, raise its limit on tokens, or intelligence.budget.",
    "exhausted_cost": "If the work was sound, raise its limit on cost, or intelligence.budget.",
    "deadline": "If the work was sound, raise its deadline or its timeout.",
}


class Notice(Value, frozen=True):
    """What happened, why, and what mends it. It is stored: never rename a field.

    Only `detail` may hold what a tool, a model or a caller wrote, since only that is defused.
    """

    event: NoticeEvent
    title: str
    detail: str = ""
    text: str = ""
    """The words of agentd or of the operator, which follow the detail."""
    commands: dict[str, str] = {}
    """Arguments for `agentd runs`, under what they are for."""
    workflow: str = ""
    run: str = ""
    request: str = ""
    subject: str = ""
    """In a storm, notices of one event and workflow are counted together if they have the same subject."""
    is_over: bool = False
    """It tells that the trouble has ended."""
    to: str = ""
    """The name of the only channel that it is for."""

    @property
    def is_countable(self) -> bool:
        """Whether a later one can stand for it. None can for a request, an output or a workflow's own message."""
        return bool(self.subject) or self.event not in ("request.open", "run.completed", "message")


def request_opened(workflow: str, run: str, request: str, ask: AskPerson) -> Notice:
    kind = kind_of(ask)
    others = f"It is the first of {len(ask.calls)} calls." if len(ask.calls) > 1 else ""
    proposed = ask.arguments if ask.tool else draft_of(ask)
    granting = {"Answer": f"answer {request} VALUE"} if kind == "open" else {"Approve": f"approve {request}"}
    return Notice(
        "request.open",
        f"{workflow} needs {'an answer' if kind == 'open' else 'an approval'}",
        detail="\n".join(filter(None, [ask.question, ask.reason, others, _as_lines(proposed)])),
        text=f"Request {request} expires at {show_time(ask.until)}.",
        commands={"Read it whole": "pending", **granting, "Reject": f"reject {request}"},
        workflow=workflow,
        run=run,
        request=request,
        to=ask.to,
    )


def run_failed(workflow: str, run: str, ended: RunEnded) -> Notice:
    return Notice(
        "run.failed",
        f"{workflow} {_ended_as(ended.status)}",
        detail=ended.error,
        text=_REMEDIES.get(ended.status, ""),
        commands={"See why": f"show {run}", "Once it is mended": f"retry {run}"},
        workflow=workflow,
        run=run,
        subject=ended.status,
    )


def run_completed(workflow: str, run: str, ended: RunEnded) -> Notice:
    output = "" if ended.output is None else as_text(ended.output)
    commands = {"See it": f"show {run}"}
    return Notice("run.completed", f"{workflow} completed", output, commands=commands, workflow=workflow, run=run)


def process_failed(is_daemon: bool, status: Status, error: str) -> Notice:
    remedy = _REMEDIES.get(status, "Its log has the rest.")
    title = f"the {'daemon' if is_daemon else 'job'} {_ended_as(status)}"
    return Notice("run.failed", title, error, f"{remedy} Then start it again.", subject=status)


def call_in_doubt(workflow: str, run: str, call: Call) -> Notice:
    return Notice(
        "call.in_doubt",
        f"{workflow} has a call in doubt",
        detail=f"No answer came to {call.description}.",
        text="It may or may not have taken effect. Check that before the work is done again.",
        commands={"See the call": f"show {run}"},
        workflow=workflow,
        run=run,
    )


def budget_running_out(allowance: Allowance, degrade_to: str | None) -> Notice:
    name, state = allowance.name + allowance.scope, "spent" if allowance.is_spent else "nearly spent"
    until = f"until {show_time(allowance.renews_at)}" if allowance.renews_at else "until the limit is raised"
    fate = {"wait": "wait", "fail": "fail", "degrade": f"go to the model {degrade_to}"}[allowance.on_exhausted]
    effect = f"{'Model' if allowance.is_spent else 'Once it is spent, model'} calls {fate} {until}."
    return Notice(
        "budget",
        f"the {name} is {state}",
        text=f"{allowance.shown}. {effect} To go on sooner, raise intelligence.budget and reload.",
        commands={"See what spent it": "usage"},
        workflow=allowance.workflow or "",
        subject=f"{name} {state}",
    )


def trigger_missed(missed: Missed) -> Notice:
    return Notice(
        "trigger.missed",
        f"{missed.workflow} missed {count(missed.times, 'run')}",
        detail=f"Its start {missed.start} was due, but {missed.reason}.",
        text="For a schedule, catch_up and overlap say which times are made up.",
        commands={"See its runs": f"list --workflow {missed.workflow}", "Run it now": f"start {missed.workflow}"},
        workflow=missed.workflow,
        subject=missed.start,
    )


def crashed(started_at: float, unfinished: int) -> Notice:
    return Notice(
        "crash",
        "started again after a crash",
        text=f"The process that started at {show_time(started_at)} was killed, or lost its machine. "
        f"It left {count(unfinished, 'unfinished run')} to resume. Look for the cause at the end of its log, "
        "and in the kernel's for a lack of memory.",
        commands={"See the runs": "list"},
    )


def replica_lost(replica: str, seen_at: float) -> Notice:
    return Notice(
        "crash",
        "a replica was lost",
        detail=replica,
        text=f"It was last heard from at {show_time(seen_at)}. It was killed, or lost its machine or its way to the "
        "store. Its runs go on at other replicas. Look for the cause at the end of its log.",
        commands={"See the runs": "list"},
    )


def channel_failing(channel: str, seconds: float, error: str) -> Notice:
    return Notice(
        "notify.failing",
        f"{channel} has taken no message for {show_duration(round(seconds))}",
        detail=error,
        text="Its messages are kept, and tried again. If its URL is wrong, mend that and reload.",
        subject=channel,
    )


def show_time(at: float) -> str:
    return timestamp(at)[: len("2030-01-31T09:00")].replace("T", " ") + " UTC"


def _as_lines(proposed: Json) -> str:
    """A field to a line. The further lines of a text have a margin, so that none can pass for another field."""
    if not isinstance(proposed, dict):
        return as_text(proposed) if proposed else ""
    return "\n".join(f"{each.name}: {each.text}".replace("\n", "\n│ ") for each in fields_of(proposed) if each.path)


def _ended_as(status: Status) -> str:
    return "failed" if status == "failed" else f"ended as {status}"
