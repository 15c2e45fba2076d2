"""`agentd test`: run cases against the real definitions, with nothing outside."""

import asyncio
import gc
import time
from pathlib import Path
from typing import Any

import click

from agentd.app.cases import report
from agentd.app.cases.case import case_files, read_case
from agentd.app.cases.loading import load_for_cases
from agentd.app.cases.result import Result
from agentd.app.cases.runner import run_case
from agentd.app.settings import Settings
from agentd.base.errors import ConfigError
from agentd.cli import flags, project

_FOLDER = Path("tests")


@click.command(params=flags.all_options())
@click.argument("paths", nargs=-1, type=click.Path(path_type=Path), metavar="[PATH]...")
@click.option("--junit", type=click.Path(dir_okay=False, path_type=Path), help="Also write a report for CI there.")
def command(paths: tuple[Path, ...], junit: Path | None, **values: Any) -> int:
    """Run cases: workflows against recorded answers. Exit 1 if one fails.

    It starts no server, needs no secret, and reaches nothing outside.

    \b
      agentd test                                 Those in tests/.
      agentd runs export RUN > tests/refund.yaml  Make one of a past run.
    """
    settings, files = load_for_cases(project.sources_from(values)), case_files(paths or [_FOLDER])
    gc.freeze()
    gc.enable()
    cases = asyncio.run(_run_all(files, settings))
    click.echo(f"\n{report.summary(cases)}")
    if junit:
        _write(junit, report.junit(cases))
    return 0 if all(each.result.passed for each in cases) else 1


async def _run_all(files: list[Path], settings: Settings) -> list[report.Tested]:
    cases = []
    for path in files:
        began = time.monotonic()
        try:
            result = await run_case(read_case(path), settings)
        except ConfigError as error:
            result = Result(problems=list(error.problems))
        cases.append(report.Tested(str(path), result, time.monotonic() - began))
        click.echo(report.in_words(cases[-1]))
        await asyncio.sleep(0)  # A case never waits, and Ctrl-C is only heard at a wait.
    return cases


def _write(path: Path, content: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    except OSError as error:
        raise click.ClickException(f"{path} cannot be written: {error.strerror}.") from None
