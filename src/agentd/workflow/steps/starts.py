"""Starts: the steps that say when a workflow runs. The runtime's triggers fire them."""

from collections.abc import Iterator
from datetime import datetime
from typing import Annotated, ClassVar, Literal
from zoneinfo import ZoneInfo

from pydantic import AfterValidator

from agentd.base.notices import Occurrence, TroubleEvent
from agentd.base.values import Json
from agentd.config.fields import Count, Duration, Section, Timeout, Word, parsed, required, setting, text_of
from agentd.workflow.cel import Expression
from agentd.workflow.computing import checked
from agentd.workflow.context import Context, StepFailed
from agentd.workflow.fields import Whole, expression, template
from agentd.workflow.step import BackoffField, Instant, step_kind
from agentd.workflow.templates import Scope, Template

_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_NOT_FOR_STARTS = "when", "timeout", "retry", "on_error", "idempotent", "on_replay"


class Start(Instant):
    """The base of the steps at which a run begins."""

    inputs: Annotated[Template, *template("payload")] | None = setting(
        None, "The run's inputs: a map of templates over `payload`."
    )

    long_lived: ClassVar[bool] = True
    """Whether arming it makes the instance a daemon."""

    async def run(self, cx: Context, scope: Scope) -> Json:
        if cx.run.started.error:
            raise StepFailed(cx.run.started.error)
        return await checked(cx, self, cx.run.started.payload)

    def problems(self) -> Iterator[tuple[str, str]]:
        for field in _NOT_FOR_STARTS:
            if field in self.model_fields_set:
                advice = " Use filter, or a later step." if field == "when" else ""
                yield field, f"would do nothing on a start.{advice}"


@step_kind("once")
class Once(Start):
    """Fires each time that a job is run, and once for each generation of a daemon."""

    long_lived = False

    policy: Literal["ensure", "always"] = setting(
        "ensure", "With `always`, it fires each time that a daemon or a replica starts."
    )


@step_kind("manual")
class Manual(Start):
    """Fires for `agentd runs start`, a `workflow` step or `workflow_run`. Its payload is the inputs given."""

    long_lived = False


@step_kind("loop")
class Loop(Start):
    """Fires at once, and again `interval` after each run ends. Payload: `{iteration}`, from 1.

    Failed runs back off. With an `interval` of 0, so do runs that changed nothing: those that called no tool
    but read-only ones, sent no request but `GET` or `HEAD`, wrote no memory, and started or signalled no run.
    """

    interval: Duration = setting(0, "The rest between runs.")
    delay: Duration = setting(0, "The wait before the first run, from when it was first armed.")
    max_iterations: Count | None = setting(None, "Stop after this many runs. If `until` is still false, a job fails.")
    until: Annotated[Expression, *expression("last")] | None = setting(
        None, "Stop once this is true of `last`, the output of a completed run."
    )
    backoff: BackoffField = setting({}, "The delay after a run that failed or did no work.")


def _cron(value: Json, _: object) -> str:
    from cronsim import CronSim, CronSimError

    text = _NICKNAMES.get(text_of(value).strip().lower(), str(value))
    try:
        CronSim(text, datetime(2000, 1, 1))
    except CronSimError as error:
        raise ValueError(f"{text!r} is not a cron line: {error}. Write it like '30 6 * * 1-5'.") from None
    return text


def _moment(value: Json, _: object) -> datetime:
    try:
        moment = datetime.fromisoformat(text_of(value))
    except ValueError:
        moment = datetime.min
    if not 1970 < moment.year < 9999:
        raise ValueError(f"{value!r} is not a time. Write it like 2030-01-31T09:00, with or without an offset.")
    return moment


def _zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError(f"{name!r} is not a time zone. Write it like Europe/Berlin.") from None
    return name


@step_kind("schedule")
class Schedule(Start):
    """Fires by the wall clock. Payload: `{scheduled}`, the time that it was due.

    Across a change of daylight saving time, a fixed time fires once, and a wildcard hour keeps its cadence.
    """

    cron: Annotated[str, *parsed(_cron, "cron line", "string")] | None = setting(
        None, "Five fields, six with seconds first, or a name such as `@daily`."
    )
    every: Timeout | None = setting(None, "Or a period, counted from when it was first armed.")
    at: Annotated[datetime, *parsed(_moment, "time", "string")] | None = setting(None, "Or one moment.")
    tz: Annotated[str, AfterValidator(_zone)] = setting("UTC", "The time zone of `cron` and `at`.")
    jitter: Duration = setting(0, "Fire up to this much late, by a different amount each time.")
    catch_up: Literal["none", "one", "all"] = setting(
        "one",
        "How many of the times missed while down, suspended or still running to make up. `all` is the latest 1,000.",
    )
    overlap: bool = setting(False, "Fire even while its last run has not ended.")

    def problems(self) -> Iterator[tuple[str, str]]:
        yield from super().problems()
        if [self.cron, self.every, self.at].count(None) != 2:
            yield "kind", "needs exactly one of cron, every and at."


class Window(Section):
    """How much of a resource's past is kept."""

    samples: Count = setting(1, "How many contents to keep.", le=10_000)


@step_kind("subscribe")
class Subscribe(Start):
    """Fires when an MCP resource is updated. Payload: `{uri, content, window}`.

    `content` is parsed if it is JSON, and `window` holds the latest contents, oldest first. There is no run at
    the first start. After a reconnect or a restart, it fires if the content has changed. A run that has to queue takes
    in the updates that come meanwhile, and is given the resource as it is when the run begins.
    """

    server: Word = required("The MCP server.")
    uri: str = required("The resource.")
    debounce_ms: Whole = setting(100, "Fire once updates pause this long, or have gone on ten times as long.")
    filter: Annotated[Expression, *expression("payload", "uri", "content", "window")] | None = setting(
        None, "Which updates count. It sees `payload`, and its fields by name. The newest that counts wins."
    )
    window: Window = setting({}, "The history in the payload.")
    coalesce: bool = setting(True, "If false, each content that is read gets a run at once, and that run keeps it.")

    def problems(self) -> Iterator[tuple[str, str]]:
        yield from super().problems()
        if not self.coalesce and self.debounce_ms and "debounce_ms" in self.model_fields_set:
            yield "debounce_ms", "would do nothing, since coalesce is false."


@step_kind("signal")
class Signal(Start):
    """Fires for a signal that names no run. Its payload is the signal's."""

    name: Word = required("The signal's name.")
    filter: Annotated[Expression, *expression("payload")] | None = setting(None, "Which payloads count.")

    @property
    def topic(self) -> str:
        return self.name


@step_kind("event")
class Event(Start):
    """Fires when a run of another workflow ends, for an `emit` step, or for another event of the instance.

    | `on` | Payload |
    |---|---|
    | `workflow.finished`, `workflow.failed` | `{run, workflow, status, output, error}` |
    | `emit` | `{run, workflow, step, note, value}` |
    | `subagent.finished` | `{event, run, workflow, step, status, output, error}` |
    | `human.timeout`, for any request that expires | `{event, run, workflow, request, question}` |
    | `config.reloaded`, once for each replica of a fleet | `{event, workflow}`, in which `workflow` is `null` |
    | `budget.exhausted`, and each event of `notify` | `{event, title, detail, over, workflow, run, request}` |

    If the payload has `event`, nothing that its run leads to fires such a start again.
    """

    long_lived = False

    on: Literal["workflow.finished", "workflow.failed", "emit", Occurrence, "run.completed", TroubleEvent] = required(
        "`workflow.finished` is a run that completed. `workflow.failed` is any other end but a cancellation."
    )
    filter: Annotated[Expression, *expression("payload")] | None = setting(None, "Which payloads count.")

    @property
    def topic(self) -> str:
        return self.on
