"""A dry run's dealings with the real instance: it borrows its memory and its budget, and is charged for its calls."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from agentd.app.inspection import as_dialled, is_running
from agentd.app.launch import Deliver, launch
from agentd.app.loading import Loaded
from agentd.app.operating import Local
from agentd.base.errors import ConfigError
from agentd.base.messages import Usage
from agentd.base.text import clip
from agentd.runtime.access import Denied
from agentd.runtime.boot.storage import folder_of
from agentd.runtime.control import ops
from agentd.runtime.lifecycle import Ending
from agentd.runtime.settings.invocation import DryRun
from agentd.telemetry.log import Line

_MADE_UP = (
    "this dry run made up the answer to {steps}, so a step that reads a field of it, or expects another status, fails. "
    "To script answers, use agentd test."
)


def borrowing(loaded: Loaded) -> tuple[Loaded, DryRun]:
    """What a dry run starts from, with settings that leave a running daemon its drivers. Raises `ConfigError`."""
    settings = loaded.settings
    if is_running(loaded):
        mcp = settings.mcp.model_copy(update={"servers": tuple(map(as_dialled, settings.mcp.servers))})
        loaded = replace(loaded, settings=settings.model_copy(update={"mcp": mcp}))
    elif settings.store_kind == "memory" or not (
        settings.store.is_on_a_server or folder_of(settings, loaded.name).database.exists()
    ):
        return loaded, DryRun(state=None)
    try:
        return loaded, DryRun(state=Local(loaded.sources).execute(ops.LendState()))
    except Denied as denial:
        advice = "To go without them, add --store.kind memory"
        raise ConfigError(f"--dry-run cannot read the instance's memory and budget: {denial}. {advice}.") from None


def launch_and_charge(loaded: Loaded, deliver: Deliver, warn: Callable[[str], None], **options: Any) -> int:
    """Runs the dry run, and returns its exit code. Its model calls are real, so it then charges the real budget."""
    spent: dict[str, Usage] = {}
    made_up: list[str] = []

    def observe(line: Line) -> None:
        if step := line.get("made_up_for"):
            made_up.append(step)
        if line["event"] == "model.result":
            usage = Usage(**{name: line[name] for name in Usage.__struct_fields__ if name in line})
            spent[line["workflow"]] = spent.get(line["workflow"], Usage()) + usage

    def explain_and_deliver(ending: Ending, run_id: str, code: int) -> None:
        if made_up and ending.status == "failed":
            warn(why := _MADE_UP.format(steps=clip(", ".join(dict.fromkeys(made_up)), 200)))
            ending = replace(ending, error=f"{ending.error} ({why})")
        deliver(ending, run_id, code)

    code = launch(loaded, explain_and_deliver, observer=observe, **options)
    dry_run = loaded.settings.invocation.dry_run
    if spent and dry_run and dry_run.state is not None:
        try:
            Local(loaded.sources).execute(ops.ChargeBudget(spent))
        except Denied as denial:
            warn(f"warning: what the dry run spent is not in the instance's budget: {denial}.")
    return code
