"""The modes of `agentd test` that run each case many times, and the past runs that can stand in for its files."""

import asyncio
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from agentd.app.cases import report
from agentd.app.cases.case import Case, case_from
from agentd.app.cases.crashes import Survey, survey
from agentd.app.cases.result import Result
from agentd.app.settings import Settings
from agentd.app.sources import Sources
from agentd.base.errors import ConfigError, innermost
from agentd.base.status import EXIT_CODES
from agentd.base.text import count, printable
from agentd.base.values import Json
from agentd.cli.invoke import complain
from agentd.cli.reporting import refusals
from agentd.cli.tally import Tally
from agentd.runtime.access import Denied
from agentd.runtime.control import ops

if TYPE_CHECKING:
    from agentd.app.cases.live import Side


async def try_faults(case: Case, settings: Settings, result: Result) -> str:
    """Adds a problem to the result for each finding, and returns a line on what was tried."""
    tally, found = Tally("faults"), Survey(0)
    async for found in survey(case, settings):
        tally.show(found.crashes + found.failures, found.total)
        await asyncio.sleep(0)  # For Ctrl-C.
    tally.clear()
    for (kind, what, mend), fault in found.findings.items():
        result.problems.append(f"{kind.capitalize()}: with {fault}, {what}.\nTo mend it, {mend}.")
    rest = (
        f" {found.unscripted:,} led beyond the case's answers, and were followed that far." if found.unscripted else ""
    )
    return f"Tried {found.crashes:,} crashes and {count(found.failures, 'failed call')}.{rest}"


def live(
    cases: dict[str, Case], sources: Sources, against: Sources | None, repeat: int
) -> tuple[list[report.Tested], bool]:
    """Prints each case as it is done. Returns the first config's trials, and whether that config has failed."""
    from agentd.app.cases import live_report
    from agentd.app.cases.live import Side, run_live
    from agentd.runtime.effects.local_models import ModelDown

    sides = [Side(_name_of(each), each) for each in (sources, against) if each]
    tally, tested, total = Tally("trials"), list[report.Tested](), len(cases) * repeat
    complain(
        f"{count(total * len(sides), 'trial')} will ask the real model. "
        "Each is within limits.run, and the instance's budget does not bound them."
    )

    def on_trial(side: "Side", name: str, result: Result, seconds: float) -> None:
        number = len(side.results[name])
        if side is sides[0]:
            tested.append(report.Tested(f"{name} #{number}", result, seconds))
        if side is sides[-1] and number == repeat:
            tally.clear()
            click.echo("\n".join(live_report.lines_of_case(name, cases[name], sides)))
        elif side is sides[-1]:
            tally.show(len(tested), total)

    try:
        asyncio.run(run_live(cases, sides, repeat, on_trial))
    except ExceptionGroup as errors:
        tally.clear()
        if not isinstance(error := innermost(errors), ModelDown):
            raise error from None
        complain(f"the model is unavailable, so the trials were stopped: {error}")
        raise click.exceptions.Exit(EXIT_CODES["intelligence_unavailable"]) from None
    click.echo("\n".join(["", *live_report.lines_of_summary(sides)]))
    return tested, live_report.has_failed(sides)


def _name_of(sources: Sources) -> str:
    return "+".join(str(_shortest(path)) for path in sources.files) or "the flags"


def _shortest(path: Path) -> Path:
    with suppress(ValueError):
        return path.relative_to(Path.cwd())
    return path


def past_runs(sources: Sources, query: ops.ListRuns, is_live: bool) -> dict[str, Case]:
    """Those that have ended, as cases. Says which cannot be made into one."""
    from agentd.app.cases.export import export
    from agentd.app.operating import Local

    operator, cases = Local(sources), dict[str, Case]()
    with refusals():
        runs = [run for run in operator.execute(query) if run.ended]
    for run in Tally("runs read").over(runs):
        try:
            raw = export(run.id, lambda each: operator.execute(ops.GetRun(each)).records).case
            if is_live:
                raw["expect"] = [_loosened(each) for each in raw.get("expect", [])]
            cases[f"run {run.id}"] = case_from(raw)
        except (Denied, ConfigError) as error:
            complain(printable(f"the run {run.id} is left out: {error}"))
    if not cases:
        raise click.ClickException("no run that has ended matches, so there is nothing to test.")
    return cases


def _loosened(expectation: dict[str, Json]) -> dict[str, Json]:
    """A model will not repeat its prose word for word."""
    if isinstance(output := expectation.get("output"), str) and len(output.split()) > 1:
        return {"judge": f"Its output says the same, in substance, as this: {output}"}
    return expectation
