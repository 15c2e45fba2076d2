"""The part of the table of spellings that is for a workflow's definition. See `spellings.py`."""

from agentd.app.rust.rules import Fixed, Rule

WORKFLOW: tuple[Rule, ...] = (Fixed("version", ("3",), "There is one dialect of workflows."),)

EVERY_STEP: tuple[Rule, ...] = ()
"""These come before a kind's own rows, so one of them may respell `kind`."""

STEPS: dict[str, tuple[Rule, ...]] = {
    "subscribe": (Fixed("coalesce", ("true",), "Of a burst of updates, the newest wins. `window` keeps the rest."),),
}
"""By kind. Paths are from the step."""
