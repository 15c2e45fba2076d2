"""`agentd [flags]`: run an agent."""

import os
from collections.abc import Mapping
from dataclasses import replace
from difflib import get_close_matches
from functools import partial
from typing import Any

import click
import msgspec

from agentd import __version__
from agentd.app.loading import Loaded, load
from agentd.app.machine import launch_under_init, plan_from
from agentd.app.rust.flags import REFUSED_FLAGS
from agentd.base.errors import ConfigError
from agentd.base.text import clip, printable
from agentd.cli import job_arguments, job_result
from agentd.cli.flags import WORKFLOW_FILE, all_options, canonical, sources_from
from agentd.cli.helping import Rare
from agentd.cli.invoke import complain, stops_held
from agentd.cli.subcommands import GROUPS, SUBCOMMANDS

_COMMANDS = "\b\nCommands, each with its own --help:\n" + "\n".join(
    f"  {purpose:12}{', '.join(group)}" for purpose, group in GROUPS.items()
)


def _refuse(context: click.Context, option: click.Parameter, is_given: bool) -> None:
    if is_given and not context.resilient_parsing:
        raise click.UsageError(f"{option.opts[0]} is not supported. {REFUSED_FLAGS[option.opts[0]]}")


_REFUSED = [
    click.Option([flag], is_flag=True, hidden=True, expose_value=False, callback=_refuse) for flag in REFUSED_FLAGS
]


@click.command(
    cls=job_result.JobCommand,
    params=[*all_options(), WORKFLOW_FILE, *job_arguments.RARE_OPTIONS, *_REFUSED],
    context_settings={"token_normalize_func": canonical},
    epilog=_COMMANDS,
    options_metavar="[OPTIONS | COMMAND]",
)
@click.option("--fresh", cls=Rare, is_flag=True, help="Start a new generation of the store.")
@click.option("--init", cls=Rare, is_flag=True, help="Be the machine's init. Only as PID 1.")
@click.option("--under-init", metavar="PLAN", hidden=True)
@click.option("--validate-config", is_flag=True, help="Check the settings, and start nothing.")
@click.option(
    "--config-schema",
    cls=Rare,
    type=click.Choice(["1", "2"]),
    is_flag=False,
    flag_value="2",
    metavar="",
    help="Print the settings' JSON Schema.",
)
@click.option("--workflow-schema", cls=Rare, is_flag=True, help="Print a workflow's JSON Schema.")
@click.option("--capabilities", cls=Rare, is_flag=True, help="Print what the settings set up, as JSON.")
@click.version_option(__version__, "-V", "--version", cls=Rare, message="agentd %(version)s", help="Print the version.")
@click.argument("stray", nargs=-1, metavar="")
def command(
    fresh: bool,
    init: bool,
    under_init: str | None,
    validate_config: bool,
    config_schema: str | None,
    workflow_schema: bool,
    capabilities: bool,
    as_json: bool,
    stray: tuple[str, ...],
    **values: Any,
) -> int:
    """Run an agent. Its result goes to stdout, and telemetry to stderr.

    \b
      agentd --instruction "Summarise /data/report.md" \\
        --intelligence https://gw.example/v1 --mcp fs=https://fs.example/mcp
    """
    with job_result.failures_printed(as_json):
        if stray:
            raise click.UsageError(_misplaced(stray[0]))
        if config_schema or workflow_schema:
            from agentd.app import schema

            return _print(schema.settings_schema() if config_schema else schema.workflow_schema())
        if capabilities:
            from agentd.app.capabilities import capabilities_of

            return _print(capabilities_of(sources_from(values)))
        if (init or under_init) and not (init and under_init and os.getppid() == 1):
            raise ConfigError("--init: agentd is not PID 1. Start it as the kernel's init, or leave the flag out.")
        loaded = load(sources_from(values), to_start=not validate_config)
        if fresh and loaded.settings.store_kind == "memory":
            raise ConfigError("--fresh: a memory store is always fresh. Set store.kind, or leave the flag out.")
        if fresh and values["dry_run"]:
            raise ConfigError("--fresh would change the store, and --dry-run does not. Leave one out.")
        if validate_config:
            if as_json or job_arguments.are_given(values):
                raise ConfigError(
                    "--validate-config runs no job, so it takes no inputs, files, schema, --dry-run or --json."
                )
            return _report_valid(loaded)
        if job_arguments.are_given(values) or not (loaded.settings.is_daemon or under_init):
            loaded = prepared(loaded, values)
    if under_init:
        return launch_under_init(
            loaded, msgspec.json.decode(under_init), partial(start, as_json=as_json, fresh=fresh, is_under_init=True)
        )
    return start(loaded, as_json, fresh=fresh)


def prepared(loaded: Loaded, values: Mapping[str, Any], workflow: str | None = None) -> Loaded:
    """The settings, with the job's arguments and what is piped to it. Raises `ConfigError`."""
    with stops_held():
        from agentd.app.invoking import invoked

    warnings, read_already = list(loaded.warnings), [*loaded.files, *loaded.sources.env_files]
    invocation = job_arguments.invocation_from(values, loaded.settings, workflow, read_already, warnings.append)
    if values["dry_run"]:
        from agentd.app.dry_run import borrowing

        loaded, dry_run = borrowing(loaded)
        invocation = replace(invocation, dry_run=dry_run)
    return invoked(replace(loaded, warnings=tuple(warnings)), invocation)


def start(loaded: Loaded, as_json: bool, **options: Any) -> int:
    with stops_held():
        from agentd.app.launch import launch

    deliver = job_result.print_json if as_json else job_result.print_outputs
    if loaded.settings.invocation.dry_run:
        from agentd.app.dry_run import launch_and_charge

        return launch_and_charge(loaded, deliver, complain, **options)
    return launch(loaded, deliver, **options)


def _print(document: object) -> int:
    click.echo(msgspec.json.format(msgspec.json.encode(document)))
    return 0


def _report_valid(loaded: Loaded) -> int:
    from agentd.runtime.notices.channels import open_channels

    open_channels(loaded.settings.notify)
    for warning in loaded.warnings:
        click.echo(f"agentd: warning: {printable(warning)}", err=True)
    click.echo("agentd: the settings are valid", err=True)
    return 0


def _misplaced(word: str) -> str:
    if word in SUBCOMMANDS:
        return f"put the command first: agentd {word} ..."
    if near := get_close_matches(word[:100], SUBCOMMANDS, n=1):
        return f"there is no command {word!r}. Did you mean {near[0]!r}?"
    return f"unexpected argument {clip(word, 100)!r}. A task goes after --instruction, in quotes, and a file after -c."


def read_plan(arguments: list[str]) -> dict[str, object]:
    """For PID 1. Flags that are wrong are left for the supervisor to refuse."""
    return plan_from(sources_from(command.make_context("agentd", arguments, resilient_parsing=True).params))
