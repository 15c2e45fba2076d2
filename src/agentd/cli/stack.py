"""`agentd stack`: its arguments. Each command gives one report, shown to a person or as JSON."""

import json
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click

from agentd.base.values import Json
from agentd.cli import stack_views as views
from agentd.cli.durations import seconds
from agentd.dev.daemon.client import Client
from agentd.dev.protocol import Caller, Refusal
from agentd.stack.arguments import MAX_TAIL, TAIL
from agentd.stack.commands import FAILED_UP, TIMEOUT, Commands, reporting
from agentd.stack.problems import Problem, Report, StackError
from agentd.stack.root import find_root

_LISTS = "--only", "--service"


class _Group(click.Group):
    def main(self, args: Any = None, *rest: Any, **options: Any) -> Any:
        """With `--json`, even a mistake in the arguments or an interruption is one object on stdout."""
        try:
            return super().main(_spread(args), *rest, **options)
        except (click.UsageError, click.Abort) as error:
            if "--json" not in args:
                raise
            if isinstance(error, click.UsageError):
                problem = Problem("USAGE", error.format_message(), ("See `agentd stack --help`.",))
            else:
                problem = Problem("COMMAND_FAILED", "It was interrupted.", ("See `status`, or run `down`.",))
            return _print_json(Report(None, [problem]))


def _spread(arguments: list[str]) -> list[str]:
    """`--only a b` and `--only a,b` are `--only a --only b`."""
    spread, flag = list[str](), None
    for word in arguments:
        if word.startswith("-"):
            flag = word if word in _LISTS else None
        elif flag and spread[-1] != flag:
            spread.append(flag)
        spread.append(word)
    return spread


def _names(context: click.Context, parameter: click.Parameter, values: tuple[str, ...]) -> list[str]:
    return [name.strip() for value in values for name in value.split(",")]


def _print_json(report: Report) -> int:
    click.echo(json.dumps(report.as_json()))
    return report.exit_code


def _reported(
    view: Callable[[Json], None], failed: Json = None
) -> Callable[[Callable[..., Report]], Callable[..., int]]:
    def decorate(function: Callable[..., Report]) -> Callable[..., int]:
        @click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
        @wraps(function)
        def run(as_json: bool, **values: Any) -> int:
            report = reporting(lambda: function(Commands(Client(Caller.here())), **values), failed)
            if as_json:
                _print_json(report)
            elif report.problems:
                views.problems(report.problems)
            else:
                view(report.data)
            return report.exit_code or int(function.__name__ == "doctor" and not report.data["ready"])

        return run

    return decorate


def _is_for_a_person() -> bool:
    return not click.get_current_context().params["as_json"]


@click.group(cls=_Group, invoke_without_command=True)
@click.pass_context
def command(context: click.Context) -> None:
    """Run the services that a project describes in service.json files, and know when they are healthy.

    \b
      agentd stack init
      agentd stack resource api --type backend
      agentd stack up
    """
    if context.invoked_subcommand is None:
        click.echo(context.get_help())


@command.command()
@_reported(views.doctor)
def doctor(commands: Commands) -> Report:
    """Check that the stack can start here."""
    return commands.doctor()


@command.command()
@click.argument("stack", required=False)
@click.option("--only", multiple=True, callback=_names, metavar="NAME...", help="These, and their dependencies.")
@click.option("--force", is_flag=True, help="Stop what is running first.")
@click.option("--dry-run", is_flag=True, help="Make the checks, and name what would start.")
@click.option("--containers", is_flag=True, help="Run as a container each service that can be one.")
@click.option(
    "--timeout",
    default=f"{TIMEOUT}s",
    callback=seconds,
    metavar="TIME",
    help="How long it may take to be healthy (5m).",
)
@_reported(views.up, FAILED_UP)
def up(commands: Commands, stack: str | None, only: list[str], **options: Any) -> Report:
    """Start the services, and wait until they are healthy."""
    if not _is_for_a_person():
        return commands.up(stack, only, **options)
    report = commands.up(stack, only, show=(progress := views.Progress()), **options)
    return report._replace(data=report.data | {"resources": progress.resources})


@command.command()
@_reported(lambda _: click.echo("The stack is down."), {"ok": False})
def down(commands: Commands) -> Report:
    """Stop all of the project's services."""
    return commands.down()


@command.command()
@_reported(views.status)
def status(commands: Commands) -> Report:
    """Say whether each service is healthy, and where it is."""
    return commands.status()


@command.command()
@click.option("--service", "services", multiple=True, callback=_names, metavar="NAME...", help="Only these.")
@click.option("--tail", type=click.IntRange(1, MAX_TAIL), default=TAIL, metavar="N", help=f"The last lines ({TAIL}).")
@click.option("--since", metavar="TIME", help="Only from then on: 5m, or an RFC 3339 time.")
@click.option("-f", "--follow", is_flag=True, help="Go on, until the stack is down.")
@_reported(lambda data: views.Lines()(data["lines"]))
def logs(commands: Commands, services: list[str], tail: int, since: str | None, follow: bool) -> Report:
    """Print the services' logs, merged."""
    if not follow:
        return commands.logs(services, tail, since)
    if not _is_for_a_person():
        raise StackError.of("USAGE", "--json prints one object, so it cannot --follow.", "Ask again, with --since.")
    show = views.Lines()
    for lines in commands.log_batches(services, tail, since, follow):
        show(lines)
    return Report({"lines": []})


@command.command()
@click.option("--stack", metavar="NAME", help="Only this stack's.")
@_reported(views.resources)
def resources(commands: Commands, stack: str | None) -> Report:
    """List the services that the project declares."""
    return commands.resources(stack)


@command.command()
@click.argument("name")
@click.option("--type", "kind", type=click.Choice(["backend", "mcp", "worker"]), required=True)
@click.option("--stack", metavar="NAME", help="The project's only stack, or else main.")
@_reported(lambda data: views.written(data, "agentd stack up"))
def resource(commands: Commands, name: str, kind: str, stack: str | None) -> Report:
    """Add a service that runs as it is."""
    from agentd.stack import scaffold

    return scaffold.resource(find_root(Caller.here().cwd), name, kind, stack)


@command.command()
@_reported(lambda data: views.written(data, "agentd stack resource NAME --type backend"))
def init(commands: Commands) -> Report:
    """Make this directory a project."""
    from agentd.stack import scaffold

    return scaffold.init(Path.cwd())


@command.command()
def mcp() -> None:
    """Serve these commands to an agent, over MCP on stdio."""
    from contextlib import nullcontext

    from agentd.serve.mcp.toolset import serve_toolset
    from agentd.stack.tools import stack_tools

    try:
        commands = Commands(Client(Caller.here()))
    except Refusal as refusal:
        raise click.ClickException(str(refusal)) from None
    serve_toolset("agentd-stack", nullcontext(stack_tools(commands)))
