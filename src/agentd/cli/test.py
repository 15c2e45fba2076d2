"""`agentd test`: run cases against the real definitions, with nothing outside."""

import asyncio
import gc
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import click

from agentd.app.cases import report
from agentd.app.cases.case import Case, case_files, read_case
from agentd.app.cases.loading import load_for_cases
from agentd.app.cases.result import Result
from agentd.app.cases.runner import run_case
from agentd.app.settings import Settings
from agentd.base.errors import ConfigError
from agentd.cli import flags, project, run_filters
from agentd.cli.helping import Rare

_FOLDER = Path("tests")
_FILTERS = "workflow", "status", "since", "search"


@click.command(params=flags.all_options())
@click.argument("paths", nargs=-1, type=click.Path(path_type=Path), metavar="[PATH]...")
@click.option("--junit", type=click.Path(dir_okay=False, path_type=Path), help="Also write a report for CI there.")
@click.option("--crashes", is_flag=True, help="Also crash at every write, and fail every call.")
@click.option("--live", is_flag=True, help="Ask the real model. Tools stay recorded.")
@click.option("--repeat", type=click.IntRange(min=1), cls=Rare, metavar="N", help="With --live, trials of each case.")
@click.option("--against", type=click.Path(path_type=Path), cls=Rare, help="With --live, a config to compare with.")
@click.option("--runs", is_flag=True, cls=Rare, help="Test past runs, by the filters below, in place of files.")
@partial(run_filters.options, kind=Rare)
@click.option("--limit", type=click.IntRange(min=0), cls=Rare, metavar="N", help="At most this many runs (50).")
def command(paths: tuple[Path, ...], junit: Path | None, **values: Any) -> int:
    """Run cases: workflows against recorded answers. Exit 1 if one fails.

    \b
      agentd test                                 Those in tests/.
      agentd runs export RUN > tests/refund.yaml  Make one of a past run.
      agentd test --live --repeat 10 --against old.yaml
    """
    _check_flags(paths, values)
    sources = project.sources_from(values)
    settings = load_for_cases(sources)
    readers = (
        _past_runs(values)
        if values["runs"]
        else {str(path): partial(read_case, path) for path in case_files(paths or [_FOLDER])}
    )
    gc.freeze()
    gc.enable()
    if values["live"]:
        from agentd.cli.trials import live

        against = values["against"] and replace(sources, files=[values["against"]])
        cases, has_failed = live(
            {name: read() for name, read in readers.items()}, sources, against, values["repeat"] or 1
        )
    else:
        cases = asyncio.run(_run_all(readers, settings, values["crashes"]))
        has_failed = not all(each.result.passed for each in cases)
        click.echo(f"\n{report.summary(cases)}")
    if junit:
        _write(junit, report.junit(cases))
    return 1 if has_failed else 0


def _check_flags(paths: tuple[Path, ...], values: dict[str, Any]) -> None:
    for needed, names in {"live": ("repeat", "against"), "runs": (*_FILTERS, "limit")}.items():
        if not values[needed] and (given := [name for name in names if values[name] not in (None, "")]):
            raise click.UsageError(f"--{given[0]} needs --{needed}.")
    if values["live"] and values["crashes"]:
        raise click.UsageError("--crashes goes by the recorded turns, so it cannot be used with --live.")
    if values["runs"] and paths:
        raise click.UsageError("--runs stands in place of files, so give no path.")


def _past_runs(values: dict[str, Any]) -> dict[str, Callable[[], Case]]:
    from agentd.cli.trials import past_runs
    from agentd.runtime.control.ops import ListRuns

    limit = run_filters.LATEST if values["limit"] is None else values["limit"]
    query = ListRuns(limit, **{name: values[name] for name in _FILTERS})
    found = past_runs(project.sources_from(values), query, values["live"])
    return {name: case.model_copy for name, case in found.items()}


async def _run_all(readers: Mapping[str, Callable[[], Case]], settings: Settings, crashes: bool) -> list[report.Tested]:
    cases = []
    for name, read in readers.items():
        began, tried = time.monotonic(), ""
        try:
            result = await run_case(case := read(), settings)
        except ConfigError as error:
            result = Result(problems=list(error.problems))
        if crashes and result.passed:
            from agentd.cli.trials import try_faults

            tried = f"\n      {await try_faults(case, settings, result)}"
        cases.append(report.Tested(name, result, time.monotonic() - began))
        click.echo(report.in_words(cases[-1]) + tried)
        await asyncio.sleep(0)  # A case never waits, and Ctrl-C is only heard at a wait.
    return cases


def _write(path: Path, content: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    except OSError as error:
        raise click.ClickException(f"{path} cannot be written: {error.strerror}.") from None
