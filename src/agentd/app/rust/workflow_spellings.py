"""The part of the table of spellings that is for a workflow's definition. See `spellings.py`."""

import re
from contextlib import suppress

from agentd.app.rust.rules import Fixed, Found, Refused, Renamed, Rewritten, Rule
from agentd.base.units import parse_duration
from agentd.config.origin import Table

_ALIASES_OF_TOOLS = "knowledge.search", "knowledge.get", "search.query", "search.fetch"
_WAITS = {"workflow.wait": "run", "a2a.wait": "message"}
_BUILT_IN_TOOLS = {
    *("memory.get", "memory.set", "memory.list", "memory.delete", "artifact.create", "artifact.get"),
    *("artifact.delete", "workflow.signal", "workflow.cancel", "workflow.wait", "sleep", *_ALIASES_OF_TOOLS),
}


def _become(found: Found, kind: str) -> None:
    found.scope["kind"] = found.placed(kind)


def _set_aside(found: Found) -> None:
    """Makes a `noop` of a step that is refused, so that nothing more is said of it."""
    for field in found.scope.keys() - {"depends_on"}:
        del found.scope[field]
    _become(found, "noop")


def _kind(found: Found) -> None:
    step = found.scope
    if step["kind"] == "tool" and str(step.get("name")) in _BUILT_IN_TOOLS:
        _unwrap_built_in_tool(found)
    if (kind := str(step["kind"])) in _WAITS:
        found.move("on", _WAITS[kind])
        step.put("kind", found.placed("wait"), found.origin)
    elif kind in _ALIASES_OF_TOOLS:
        _set_aside(found)
        raise ValueError(f"{kind} is not supported. Call your server's tool with an mcp.tool step.")


def _unwrap_built_in_tool(found: Found) -> None:
    step = found.scope
    if not isinstance(args := step.get("args", Table(found.origin)), Table):
        kind = step["name"]
        _set_aside(found)
        raise ValueError(f"{kind} is a kind of step here. Use that, with each argument as a field.")
    step["kind"] = step.pop("name")
    step.pop("args", None)
    for field, value in args.items():
        step.put(field, value, args.origins[field])


def _checkpoint(found: Found) -> None:
    if "name" in (step := found.scope):
        name = step.pop("name")
        step.put("description", step.get("description") or name, step.origins["name"])
    found.replace("noop")


def _on_error(found: Found) -> None:
    if str(found.value).startswith("goto"):
        raise ValueError(f"goto is not supported. {_NO_GOTO}")


def _wait_on(found: Found) -> None:
    step = found.scope
    if found.value == "subagent":
        found.replace("run")
    elif found.value == "deadline":
        if "timeout" not in step:
            _set_aside(found)
            raise ValueError("a wait on a deadline needs a timeout.")
        step.put("duration", step.pop("timeout"), step.origins["timeout"])
        found.drop()
        _become(found, "sleep")
    elif found.value == "webhook":
        _set_aside(found)
        raise ValueError(f"webhook is not supported. {_NO_WEBHOOK_WAIT}")


def _schedule_at(found: Found) -> None:
    if daily := re.fullmatch(r"(\d\d?):(\d\d)(Z?)", str(found.value)):
        if daily[3] and found.scope.get("tz", "UTC") != "UTC":
            raise ValueError("is in UTC, and tz names another zone. Leave one of them out.")
        found.move("cron", f"{int(daily[2])} {int(daily[1])} * * *")
    elif _is_duration(found.value):
        found.move("delay", found.value)
        found.move("max_iterations", 1)
        _become(found, "loop")


def _is_duration(value: object) -> bool:
    with suppress(ValueError):
        return isinstance(value, str) and not value.isdecimal() and parse_duration(value) >= 0
    return False


def _debounce(found: Found) -> None:
    found.move("debounce_ms", round(parse_duration(found.value) * 1000))


def _respond(found: Found) -> None:
    if isinstance(answer := found.value, Table):
        if answer.keys() != {"status"}:
            raise ValueError("takes only status. To answer with a run's output, use respond: sync.")
        found.move("status", answer["status"])


def _template_value(found: Found) -> None:
    if "text" in found.scope:
        raise ValueError("give this or text, not both.")
    _become(found, "assign")


def _event_on(found: Found) -> None:
    if found.value in ("workflow_finished", "workflow_failed"):
        found.replace(found.value.replace("_", "."))
    elif found.value == "restore.done":
        found.replace("crash")
        raise ValueError(f"restore.done is not supported. {_NO_RESTORE}")


_NO_GOTO = "Set `on_error: continue`, and give the other step a `when` on `steps.ID.error`. To go back, use `iterate`."
_NO_WEBHOOK_WAIT = "Give a `webhook` start a `workflow.signal` step, and wait for that signal."
_NO_RESTORE = "Use `on: crash`, or a `once` start with `policy: always`."
_DELIVER = Fixed("deliver", ("run",), "To reach a run that is under way, give it a `wait` step.")

WORKFLOW: tuple[Rule, ...] = (
    Fixed("version", ("3",), "There is one dialect of workflows."),
    Fixed("armed", ("true",), "To keep a workflow from firing by itself, give it only a `manual` start."),
    Refused("outputs", "Put `output_schema` on its `finish` step, where it is checked."),
    Refused("state", "Put `output_schema` and `mode` on the `assign` steps that write the variable."),
    Refused("limits.budget", "Use `limits.tokens` for each run, or `intelligence.budget` for a window of time."),
)

EVERY_STEP: tuple[Rule, ...] = (
    Rewritten(
        "kind",
        _kind,
        "`workflow.wait` is a `wait` with `on: run`, and `a2a.wait` one with `on: message`. A `tool` step that names "
        "a kind, such as `memory.get`, is a step of that kind. `knowledge.*` and `search.*` are refused: call your "
        "server's tool with `mcp.tool`.",
    ),
    Rewritten("on_error", _on_error, f"`goto` is refused. {_NO_GOTO}"),
    Refused("budget", "Use `limits` on an `agent` or `subagent` step, or on the workflow."),
    Refused("otel", "A span has the ids of its run and its step, and no attributes of your own."),
)
"""These come before a kind's own rows, so one of them may respell `kind`."""

STEPS: dict[str, tuple[Rule, ...]] = {
    "loop": (Renamed("every", "interval"),),
    "schedule": (
        Rewritten(
            "at",
            _schedule_at,
            "A time of day, such as `02:00Z`, is a daily `cron`. A duration is a `loop` of one run, with that `delay`.",
        ),
    ),
    "subscribe": (
        Rewritten("debounce", _debounce, "Read as `debounce_ms`."),
        _DELIVER,
        Fixed("on_no_listener", ("run",), "An update always starts a run. Choose among them with `filter`."),
    ),
    "signal": (_DELIVER,),
    "event": (
        Rewritten(
            "on",
            _event_on,
            f"`workflow_finished` and `workflow_failed` have a dot here. `restore.done` is refused. {_NO_RESTORE}",
        ),
    ),
    "webhook": (
        Rewritten("respond", _respond, "`{status: N}` is read as `status: N`."),
        Fixed("auth.hmac.algo", ("sha256",), "Signatures are HMAC-SHA256."),
        Refused("parallelism", "Use the workflow's `concurrency.max_runs`."),
        Refused("on_overflow", "Use the workflow's `concurrency.on_overflow`."),
        Fixed("idempotency", ("true",), "`Idempotency-Key` always counts. For another id, use `dedupe`."),
    ),
    "checkpoint": (
        Rewritten("kind", _checkpoint, "A `noop`, since all is saved before each effect. `name` is its `description`."),
    ),
    "template": (Rewritten("value", _template_value, "The step is read as an `assign`."),),
    "think": (Refused("reads", "Put what it should read in `prompt`, as in `{{vars.NAME}}`."),),
    "subagent": (Refused("workflow", "Use a `workflow` step."),),
    "mcp.resource": (
        Refused("reference", "`op: complete` is for editors, and is not offered."),
        Refused("argument", "A prompt takes `arguments`."),
    ),
    "race": (Fixed("min_success", ("1",), "To wait for some of many, use `async` steps and a `join` with `min`."),),
    "wait": (
        Rewritten(
            "on",
            _wait_on,
            f"`subagent` is read as `run`, and `deadline` as a `sleep` of `timeout`. `webhook` is refused. "
            f"{_NO_WEBHOOK_WAIT}",
        ),
        Renamed("subagent", "run"),
    ),
    "human": (Refused("reply_uri", "A person answers with `agentd runs`, in a client, or at the request's link."),),
    "workflow": (
        Refused("start", "A run begins at the workflow's `manual` start, or else at its first."),
        Refused("version", "A run follows the definition that is loaded when it starts."),
        Refused("cascade", "A `sync` run is cancelled with its parent. For any other, use `workflow.cancel`."),
    ),
    "emit": (Refused("metric", "Count the `run.emit` lines of the log, or the runs of a workflow that hears it."),),
}
"""By kind. Paths are from the step."""
