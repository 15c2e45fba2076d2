"""`collect`: a step that repeats a body also writes its results to a variable."""

from typing import Literal

from agentd.base.events import Assigned
from agentd.base.values import Json
from agentd.config.fields import Section, Word, setting
from agentd.workflow.context import Context, StepFailed
from agentd.workflow.step import Step

_EXTENDED_AT = "+collected"


class Collect(Section):
    """The variable that takes a step's results."""

    into: Word | None = setting(None, "Its name. By default, the step's id.")
    mode: Literal["overwrite", "append", "merge", "union"] = setting(
        "overwrite", "`append` adds each result to a list, `union` each that is new, and `merge` their keys to a map."
    )


class Collecting(Step):
    """The base of the steps that run one body many times."""

    keeps_progress = True

    collect: Collect | None = setting(None, "Also writes the list of results to a variable, when the step ends.")

    def write_results(self, cx: Context, results: list[Json]) -> None:
        """The step's end must be recorded next, so that no crash can come between the two."""
        assert self.collect is not None
        name, mode = self.collect.into or cx.node.name, self.collect.mode
        old = cx.run.vars.get(name)
        if mode == "overwrite":
            cx.record(Assigned(name, mode, results))
        elif mode == "merge":
            maps = [each for each in results if each is not None]
            if not (isinstance(old, dict | None) and all(isinstance(each, dict) for each in maps)):
                raise StepFailed(f"can merge only maps into a map, and vars.{name} or a result is not one")
            cx.record(Assigned(name, mode, {key: value for each in maps for key, value in each.items()}))
        elif not isinstance(old, list | None):
            raise StepFailed(f"cannot add to vars.{name}, which is not a list")
        elif mode == "union":
            cx.record(Assigned(name, mode, results))
        else:
            _extend(cx, name, old or [], results)


def _extend(cx: Context, name: str, old: list[Json], results: list[Json]) -> None:
    """A step that failed and was then retried replaces what it added before."""
    is_first = cx.is_new(_EXTENDED_AT)
    start, end = cx.remember(_EXTENDED_AT, lambda: [len(old), len(old) + len(results)])
    if is_first:
        cx.record(Assigned(name, "extend", results))
    else:
        cx.record(Assigned(name, "overwrite", [*old[:start], *results, *old[end:]]))
