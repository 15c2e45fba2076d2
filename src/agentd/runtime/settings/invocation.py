"""What one job is given beside its settings, by its command line or by the program that calls it."""

from dataclasses import dataclass, field

from agentd.base.messages import Attachment
from agentd.base.values import Json


@dataclass(frozen=True, kw_only=True)
class DryRun:
    """Marks a job whose changes are shown and not made."""

    state: dict[str, Json] | None
    """The real store's memory and budget, by key, if there is such a store."""


@dataclass(frozen=True, kw_only=True)
class Invocation:
    """The arguments of a job. With none, it fires its `once` starts as they are written."""

    workflow: str | None = None
    """The one workflow to run, whatever its start. Then no trigger is armed."""
    inputs: dict[str, Json] = field(default_factory=dict)
    has_foreign_inputs: bool = False
    """Some input was read from a file or a pipe, so the inputs are not the operator's own words."""
    attachments: tuple[Attachment, ...] = ()
    """They are always a stranger's."""
    output_schema: Json = None
    """What the answer must fit, for a job that is an instruction alone."""
    dry_run: DryRun | None = None
