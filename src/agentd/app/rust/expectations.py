"""Warnings for settings that load, but show that they expect what the Rust agentd would have done."""

import re
from collections.abc import Iterator

from agentd.app.rust.rules import find, items_of, listed, steps_of
from agentd.app.rust.variables import declares_their_version
from agentd.config.origin import Table, origin_of
from agentd.config.warnings import warn
from agentd.runtime.settings.root import Settings

_STEP = r"""\bsteps(?:\.([\w-]+)|\[['"]([\w-]+)['"]\])"""
_STATUS = rf"{_STEP}\.status"
_DONE = r"""['"]done['"]"""
_IS_DONE = rf"{_STATUS}\s*(?:[!=]=\s*|in\s*\[[^\]]{{0,200}}?){_DONE}|{_DONE}\s*[!=]=\s*{_STATUS}"
_IS_A_REDIRECT = rf"{_STEP}\.output\.status\s*(?:==|>=)\s*3\d\d\b"
_COMPLETED = 'a step that succeeded is "completed" here, and never "done". Write that.'


def warn_of_expectations(raw: Table, settings: Settings) -> None:
    for place, workflow in items_of(raw.get("workflows")):
        steps = dict(steps_of(workflow))
        for path, step in steps.items():
            for key, text in _of_step(step, steps, declares_their_version(raw)):
                warn(step.origins[key].problem(f"workflows{place}.{path}.{key}: {text}"))
    if declares_their_version(raw):
        _warn_of_tags(raw)
        if settings.is_daemon:
            _warn_of_a_total(raw)


def _of_step(step: Table, steps: dict[str, Table], is_theirs: bool) -> Iterator[tuple[str, str]]:
    for key, text in step.items():
        if isinstance(text, str) and "status" in text:
            if "done" in text and re.search(_IS_DONE, text):
                yield key, _COMPLETED
            if any(
                _fails_on_a_redirect(dotted or quoted, steps) for dotted, quoted in re.findall(_IS_A_REDIRECT, text)
            ):
                yield key, "a 3xx fails that http step here. List the statuses that are fine in its `expect`."
    match step["kind"]:
        case "switch" if "done" in step.get("cases", ()) and re.search(_STATUS, str(step.get("on"))):
            yield "cases", _COMPLETED
        case "event" if step.get("on") == "workflow.failed" and "cancel" in str(step.get("filter")):
            yield "filter", "workflow.failed does not fire for a cancelled run here."
        case "foreach" | "iterate" | "parallel" if is_theirs and any(map(_ends_in_several, _bodies_of(step))):
            yield "kind", "a body with several last steps gives only one's output here. End it in a step that has all."
        case "schedule" if is_theirs and "catch_up" not in step:
            yield "kind", "one missed time is made up here. Set catch_up to none to skip it, or to one to keep this."


def _bodies_of(step: Table) -> list[Table]:
    return list(step["branches"].values()) if "branches" in step else [step["body"]]


def _ends_in_several(body: Table) -> bool:
    """Of the targets of a `switch`, only one is run."""
    steps = body["steps"]
    followed = {str(name) for step in steps.values() for name in listed(step.get("depends_on"))}
    return len(steps.keys() - followed) > 1 and all(step["kind"] != "switch" for step in steps.values())


def _fails_on_a_redirect(name: str, steps: dict[str, Table]) -> bool:
    named = (step for path, step in steps.items() if path.endswith(f"steps.{name}"))
    return any(step["kind"] == "http" and "expect" not in step for step in named)


def _warn_of_tags(raw: Table) -> None:
    for place, server in items_of(raw.get_path(("mcp", "servers"))):
        tags = server.get("tags") or {}
        everywhere = set(listed(tags.get("*")))
        if any(not everywhere.issuperset(listed(each)) for each in tags.values()):
            problem = "a tag holds only for the tools that its glob matches here. Put one for all of them under '*'."
            warn(origin_of(tags).problem(f"mcp.servers{place}.tags: {problem}"))


def _warn_of_a_total(raw: Table) -> None:
    for found in find(raw, "limits.subagents.total"):
        problem = "it counts for each run here. To bound all runs together, use intelligence.budget."
        warn(found.origin.problem(f"{found.origin.written}: {problem}"))
