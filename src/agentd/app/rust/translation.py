"""Applying the table of spellings to raw settings, in place. Each function yields the problems that it finds."""

from collections.abc import Iterable, Iterator, Mapping

from agentd.app.rust.config_references import fill_settings, fill_workflows
from agentd.app.rust.rules import NO_VARIABLES, Renamed, Rule, find, items_of, steps_of
from agentd.app.rust.spellings import OVER_WORKFLOWS, SECTIONS, SETTINGS
from agentd.app.rust.variables import give_tokens_to_endpoints
from agentd.app.rust.workflow_spellings import EVERY_STEP, STEPS, WORKFLOW
from agentd.base.errors import ConfigError, suggest
from agentd.config.origin import Table


def rename_keys(layer: Table) -> Iterator[str]:
    """For one file, or the flags, before it is laid over the others. A later layer then wins under either name."""
    return _apply((rule for rule in SETTINGS if isinstance(rule, Renamed)), layer)


def translate_settings(raw: Table, environ: Mapping[str, str]) -> Iterator[str]:
    """For the layers once they are merged."""
    yield from fill_settings(raw)
    yield from _apply(SETTINGS, raw, environ=environ)
    yield from give_tokens_to_endpoints(raw, environ)
    for section in SECTIONS:
        for found in find(raw, section):
            if not found.value:
                found.drop()
            elif isinstance(found.value, Table):
                yield from _unknown_keys(section, found.value)
                found.drop()


def translate_workflows(raw: Table) -> Iterator[str]:
    """For the workflows, once those in other files have been read."""
    for place, workflow in items_of(raw.get("workflows")):
        yield from _apply(WORKFLOW, workflow, f"workflows{place}.")
        for path, step in steps_of(workflow):
            prefix = f"workflows{place}.{path}."
            yield from _apply(EVERY_STEP, step, prefix)
            yield from _apply(STEPS.get(str(step.get("kind")), ()), step, prefix)
    yield from _apply(OVER_WORKFLOWS, raw)
    yield from fill_workflows(raw)


def _apply(
    rules: Iterable[Rule], scope: Table, prefix: str = "", environ: Mapping[str, str] = NO_VARIABLES
) -> Iterator[str]:
    for rule in rules:
        for found in find(scope, rule.at, prefix, environ):
            try:
                rule.apply(found)
            except ConfigError as error:
                found.drop()
                yield from error.problems
            except ValueError as error:
                if found.holder.get(found.key) is found.value:  # Or validation would call it unknown, too.
                    found.drop()
                yield found.origin.problem(f"{found.origin.written}: {error}")


def _unknown_keys(section: str, table: Table) -> Iterator[str]:
    known = [rule.at.removeprefix(f"{section}.") for rule in SETTINGS if rule.at.startswith(f"{section}.")]
    for key in table:
        yield table.origins[key].problem(f"{section}.{key}: unknown key. {suggest(key, known)}")
