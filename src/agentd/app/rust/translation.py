"""Applying the table of spellings to raw settings, in place. Each function yields the problems that it finds."""

from collections.abc import Iterable, Iterator

from agentd.app.rust.rules import Renamed, Rule, find, items_of, steps_of
from agentd.app.rust.spellings import OVER_WORKFLOWS, SETTINGS
from agentd.app.rust.workflow_spellings import EVERY_STEP, STEPS, WORKFLOW
from agentd.config.origin import Table


def rename_keys(layer: Table) -> Iterator[str]:
    """For one file, or the flags, before it is laid over the others. A later layer then wins under either name."""
    return _apply((rule for rule in SETTINGS if isinstance(rule, Renamed)), layer)


def translate_settings(raw: Table) -> Iterator[str]:
    """For the layers once they are merged."""
    yield from _apply(SETTINGS, raw)
    for name in ("context", "tools", "memory"):  # All that they can hold is in the table.
        if raw.get(name) == {}:
            del raw[name]


def translate_workflows(raw: Table) -> Iterator[str]:
    """For the workflows, once those in other files have been read."""
    for place, workflow in items_of(raw.get("workflows")):
        yield from _apply(WORKFLOW, workflow, f"workflows{place}.")
        for path, step in steps_of(workflow):
            prefix = f"workflows{place}.{path}."
            yield from _apply(EVERY_STEP, step, prefix)
            yield from _apply(STEPS.get(str(step.get("kind")), ()), step, prefix)
    yield from _apply(OVER_WORKFLOWS, raw)


def _apply(rules: Iterable[Rule], scope: Table, prefix: str = "") -> Iterator[str]:
    for rule in rules:
        for found in find(scope, rule.at, prefix):
            try:
                rule.apply(found)
            except ValueError as error:
                found.drop()  # Or validation would call it unknown, too.
                yield found.origin.problem(f"{found.origin.written}: {error}")
