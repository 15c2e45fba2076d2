"""`agentd runs`: see and steer an instance's runs."""

import copy
import re
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import wraps
from pathlib import Path
from typing import Any, TypeVar, cast, get_args

import click
import msgspec

from agentd.app.operating import Local, Operator, Remote
from agentd.base.artifacts import Artifact
from agentd.base.errors import suggest
from agentd.base.events import Record
from agentd.base.status import EXIT_CODES, Status
from agentd.base.text import clip
from agentd.base.values import Json, parse_json
from agentd.cli import artifacts, attaching, flags, project, replaying, retrying, run_filters, run_views
from agentd.cli.helping import HELP_ALL
from agentd.cli.reporting import JSON, refusals
from agentd.journal.summary import Grouping
from agentd.runtime.access import Denied
from agentd.runtime.control import ops
from agentd.runtime.definitions.registry import Entry, WorkflowRegistry
from agentd.runtime.runs.summaries import flattened
from agentd.runtime.runs.views import Request, RunInfo, UsageInfo
from agentd.workflow.mermaid import flowchart

R = TypeVar("R")

_CHANGE = re.compile(r'(?:(?P<call>[0-9]{1,4}):)?(?P<name>(?:[^="]|"(?:[^"\\]|\\.)*+")++)=(?P<text>.*)', re.DOTALL)
"""A name may have quoted parts, and those may hold `=`."""


def _hidden(option: click.Option) -> click.Option:
    """The group takes it too, but leaves it to each subcommand's help."""
    option = copy.copy(option)
    option.hidden = True
    return option


_GROUPS = {
    "Look": ("list", "show", "usage", "graph", "replay", "export"),
    "Decide": ("pending", "approve", "reject", "answer", "link"),
    "Steer a run": ("start", "signal", "cancel", "retry"),
    "Files": ("artifacts", "download", "delete-artifact"),
    "Supervisor": ("pause", "resume", "reload", "drain"),
}


class _Grouped(click.Group):
    """Lists its commands a group to a line, so that its help fits a screen."""

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands, each with its own --help"):
            formatter.write_dl([(purpose, ", ".join(names)) for purpose, names in _GROUPS.items()])


@click.group(
    cls=_Grouped,
    invoke_without_command=True,
    params=[flags.CONFIG, *map(_hidden, attaching.OPTIONS)],
)
@click.option("--json", "as_json", is_flag=True, hidden=True)
@click.pass_context
def command(context: click.Context, /, **shared: Any) -> None:
    """See and steer an instance's runs, whether or not its supervisor is up.

    \b
      agentd runs pending                  In a folder with an agentd.yaml.
      agentd runs approve 3f9c2a71b0de -c agent.yaml
    """
    context.obj = shared
    if context.invoked_subcommand is None:
        click.echo(context.get_help())


def _subcommand(
    view: Callable[[R], object], name: str | None = None, sends: type[ops.Command[R]] | None = None
) -> Callable[[Callable[..., Iterator[R]]], click.Command]:
    """Makes a subcommand of a function that takes an `Operator` and yields results. `view` shows each to a person.

    Its help is that of the command that it `sends`, or else the function's docstring.
    """

    def declare(function: Callable[..., Iterator[R]]) -> click.Command:
        own = getattr(function, "__click_params__", [])

        @wraps(function)
        def invoke(as_json: bool, **values: Any) -> None:
            shared = click.get_current_context().obj
            values["config"] = (*shared["config"], *values["config"])
            arguments = {each.name: values[each.name] for each in own}
            show = _print_json if as_json or shared["as_json"] else view
            values |= {name: shared[name] for name in shared.keys() & values.keys() if values[name] is None}
            sources, address = project.sources_from(values), attaching.address_from(values)
            operator = Remote(address, sources) if address else Local(sources)
            with refusals():
                for result in function(operator, **arguments):
                    show(result)
            if operator.changed_alone and show is view:
                click.echo("No supervisor is running, so the next one acts on this.", err=True)

        declared = command.command(name or function.__name__, help=(sends or function).__doc__)(invoke)
        declared.params += [flags.CONFIG, flags.ENV, *attaching.OPTIONS, HELP_ALL, *flags.STORE, JSON]
        return declared

    return declare


def _print_json(result: object) -> None:
    click.echo(msgspec.json.encode(result))


def _json_value(context: click.Context, parameter: click.Parameter, text: str) -> Json:
    try:
        return parse_json(text.encode(errors="surrogateescape"))
    except ValueError as error:
        raise click.BadParameter(f"it is not JSON: {error}.") from None


def _changes(context: click.Context, parameter: click.Parameter, given: tuple[str, ...]) -> dict[int, dict[str, str]]:
    """The text for each field, by the number of its call."""
    changes: dict[int, dict[str, str]] = {}
    for each in given:
        if not (match := _CHANGE.fullmatch(each)):
            raise click.BadParameter(f"{clip(each, 60)!r} is not NAME=TEXT.")
        fields = changes.setdefault(int(match["call"] or 1), {})
        if match["name"] in fields:
            raise click.BadParameter(f"it sets {match['name']!r} twice.")
        fields[match["name"]] = match["text"]
    return changes


_all = click.option("--all", is_flag=True, help="The later calls of its turn too, as pending shows them.")
_limit = click.option(
    "--limit", type=click.IntRange(min=0), metavar="N", help=f"At most this many, or 0 for all ({run_filters.LATEST})."
)
_generation = click.option("--generation", type=int, metavar="N", help="One from before a --fresh.")


@_subcommand(run_views.table, "list", sends=ops.ListRuns)
@run_filters.options
@_limit
@_generation
def list_runs(operator: Operator, limit: int | None, **filters: Json) -> Iterator[list[RunInfo]]:
    yield operator.execute(ops.ListRuns(limit=run_filters.LATEST if limit is None else limit, **filters))


@_subcommand(run_views.usage, sends=ops.SumUsage)
@click.option("--by", type=click.Choice(get_args(Grouping)), default="workflow", help="What a row is (workflow).")
@run_filters.since()
@_generation
def usage(operator: Operator, by: Grouping, since: str | None, generation: int | None) -> Iterator[list[UsageInfo]]:
    yield operator.execute(ops.SumUsage(by, since, generation))


@_subcommand(artifacts.table, "artifacts", sends=ops.ListArtifacts)
@click.argument("run", required=False)
@click.option("--limit", type=click.IntRange(1, 1000), default=100, metavar="N", help="At most this many (100).")
def list_artifacts(operator: Operator, run: str | None, limit: int) -> Iterator[list[Artifact]]:
    yield operator.execute(ops.ListArtifacts(run, limit))


@_subcommand(artifacts.tell_saved)
@click.argument("id")
@click.option("-o", "--output", default=".", metavar="PATH", help="A folder, a new file, or - for stdout (.).")
def download(operator: Operator, id: str, output: str) -> Iterator[artifacts.Saved]:
    """Save an artifact as a new file. No file is ever replaced."""
    file = operator.execute(ops.GetArtifact(id))
    if output == artifacts.STDOUT:
        artifacts.print_content(file)
    else:
        yield artifacts.save(file, Path(output))


@_subcommand(artifacts.tell_deleted, "delete-artifact", sends=ops.DeleteArtifact)
@click.argument("id")
def delete_artifact(operator: Operator, id: str) -> Iterator[Artifact]:
    yield operator.execute(ops.DeleteArtifact(id))


@_subcommand(run_views.timeline)
@click.argument("run")
@click.option(
    "-f",
    "--follow",
    is_flag=True,
    help="Go on until the run ends, and exit with its code. With --json, print a list for each batch.",
)
@_generation
def show(operator: Operator, run: str, follow: bool, generation: int | None) -> Iterator[ops.RunRecords]:
    """Show what happened in a run."""
    context = click.get_current_context()
    seen, is_for_a_person = 0, not (context.params["as_json"] or context.obj["as_json"])
    with closing(operator.follow(ops.GetRun(run, generation=generation, abridged=is_for_a_person))) as batches:
        for found in batches:
            if is_for_a_person:
                yield found
            elif found.records:
                _print_json([{"seq": seq, **flattened(run, each)} for seq, each in enumerate(found.records, seen)])
            seen += len(found.records)
            if not follow:
                return
    raise click.exceptions.Exit(EXIT_CODES[cast(Status, found.run.status)])


@_subcommand(run_views.requests, sends=ops.ListRequests)
def pending(operator: Operator) -> Iterator[list[Request]]:
    yield operator.execute(ops.ListRequests())


@_subcommand(run_views.decision("Approved"))
@click.argument("id")
@click.option(
    "--set",
    "changes",
    multiple=True,
    callback=_changes,
    metavar="NAME=TEXT",
    help="Correct an argument or a field first. With --all, 2:NAME=TEXT corrects the second call.",
)
@_all
def approve(operator: Operator, id: str, changes: dict[int, dict[str, str]], all: bool) -> Iterator[ops.Verdict]:
    """Approve a request, as it was shown or with corrections."""
    later = [ops.DecideLater(call, approve=True, fields=fields) for call, fields in changes.items() if call != 1]
    if later and not all:
        raise click.UsageError("--set names a later call, so give --all too.")
    yield operator.execute(ops.DecideRequest(id, approve=True, fields=changes.get(1), all=all, later=later))


@_subcommand(run_views.decision("Rejected"))
@click.argument("id")
@click.option("--reason", default="", metavar="TEXT", help="Passed on to the model or the step.")
@_all
def reject(operator: Operator, id: str, reason: str, all: bool) -> Iterator[ops.Verdict]:
    """Reject a request."""
    yield operator.execute(ops.DecideRequest(id, approve=False, reason=reason, all=all))


@_subcommand(lambda result: click.echo(result.url), sends=ops.GetLink)
@click.argument("id")
def link(operator: Operator, id: str) -> Iterator[ops.Link]:
    yield operator.execute(ops.GetLink(id))


@_subcommand(run_views.decision("Answered"))
@click.argument("id")
@click.argument("value")
def answer(operator: Operator, id: str, value: str) -> Iterator[ops.Verdict]:
    """Answer a question. Words stay as typed, unless its schema wants a number, a boolean or JSON."""
    yield operator.execute(ops.DecideRequest(id, value=value))


@_subcommand(lambda result: click.echo(result.id), sends=ops.StartRun)
@click.argument("workflow")
@click.option("--input", "pairs", multiple=True, metavar="NAME=VALUE", help="An input. @FILE and @- are read.")
@click.option("--inputs", default="{}", callback=_json_value, metavar="JSON", help="Or all of the inputs.")
def start(operator: Operator, workflow: str, pairs: tuple[str, ...], inputs: Json) -> Iterator[ops.Started]:
    if not pairs:
        yield operator.execute(ops.StartRun(workflow, inputs))
        return
    if inputs != {}:
        raise click.UsageError("give --input or --inputs, not both.")
    from agentd.cli.job_arguments import inputs_from
    from agentd.runtime.runs.manager import new_run_id

    given = inputs_from(pairs, _entry(operator, workflow).workflow)
    if isinstance(operator, Local):
        order = ops.StartRunOnce(workflow, given.inputs, new_run_id(), untrusted=given.has_foreign_inputs)
        yield operator.execute(order)
    elif given.has_foreign_inputs:
        raise Denied("a listener would trust a file's text as your own words. If it may, give that text in --inputs")
    else:
        yield operator.execute(ops.StartRun(workflow, given.inputs))


@_subcommand(run_views.reached, sends=ops.SendSignal)
@click.argument("name")
@click.option("--run", metavar="RUN", help="Send it to this run alone, which keeps it until it waits.")
@click.option("--payload", default="null", callback=_json_value, metavar="JSON", help="Its payload.")
def signal(operator: Operator, name: str, run: str | None, payload: Json) -> Iterator[ops.Reached]:
    yield operator.execute(ops.SendSignal(name, run, payload))


@_subcommand(lambda result: click.echo(f"Cancelled {result.id}."), sends=ops.CancelRun)
@click.argument("run")
def cancel(operator: Operator, run: str) -> Iterator[ops.Cancelled]:
    yield operator.execute(ops.CancelRun(run))


@_subcommand(retrying.show, sends=ops.RetryRuns)
@click.argument("run", required=False)
@click.option("--from", "from_step", metavar="STEP", help="Do that step again, and all that depend on it.")
@run_filters.options
@click.option("--limit", type=click.IntRange(1, 1000), default=1000, metavar="N", help="At most this many (1,000).")
@click.option("--dry-run", is_flag=True, help="Show the plan, and change nothing.")
@click.option("--yes", "repeat_calls", is_flag=True, help="Agree to repeat calls that finished, or may have run.")
def retry(operator: Operator, **arguments: Json) -> Iterator[ops.Retries]:
    yield from retrying.retry(operator, ops.RetryRuns(**arguments))


retry.short_help = "Have a run that ended badly go on from where it failed."


@_subcommand(
    lambda _: click.echo("Paused. Runs that are executing go on, and no other starts or wakes."), sends=ops.Pause
)
def pause(operator: Operator) -> Iterator[ops.Paused]:
    yield operator.execute(ops.Pause())


@_subcommand(lambda _: click.echo("Resumed."), sends=ops.Resume)
def resume(operator: Operator) -> Iterator[ops.Paused]:
    yield operator.execute(ops.Resume())


def _show_draining(answer: ops.Draining) -> None:
    click.echo("Draining one replica. Any others go on." if answer.replica_only else "Draining.")


def _show_reloaded(answer: ops.Reloaded) -> None:
    of_a_replica = "Reloaded the settings of one replica. Send SIGHUP to each of the others."
    click.echo(of_a_replica if answer.replica_only else "Reloaded the settings.")


@_subcommand(_show_draining, sends=ops.Drain)
def drain(operator: Operator) -> Iterator[ops.Draining]:
    yield operator.execute(ops.Drain())


@_subcommand(_show_reloaded, sends=ops.Reload)
def reload(operator: Operator) -> Iterator[ops.Reloaded]:
    yield operator.execute(ops.Reload())


@_subcommand(replaying.show)
@click.argument("run", required=False)
@run_filters.options
@_limit
@_generation
def replay(
    operator: Operator, run: str | None, limit: int | None, generation: int | None, **filters: Json
) -> Iterator[Any]:
    """Try today's settings on a past run, or on many. Exit 1 if any differs."""
    if run and (limit is not None or any(filters.values())):
        raise click.UsageError("give a run or filters, not both.")
    query = ops.ListRuns(run_filters.LATEST if limit is None else limit, generation=generation, **filters)
    results = [replaying.one(operator, run, generation)] if run else replaying.many(operator, query)
    yield results[0] if run else results
    if not all(each.same for each in results):
        raise click.exceptions.Exit(1)


def _print_case(exported: dict[str, Json]) -> None:
    from agentd.app.cases.export import Exported, as_yaml

    click.echo(as_yaml(Exported(**exported)), nl=False)


@_subcommand(_print_case)
@click.argument("run")
@_generation
def export(operator: Operator, run: str, generation: int | None) -> Iterator[dict[str, Json]]:
    """Print a run that has ended as a case for `agentd test`, with no secret."""
    from agentd.app.cases.export import export

    found = operator.execute(ops.GetRun(run, generation=generation))

    def read(each: str) -> list[Record]:
        return (found if each == found.run.id else operator.execute(ops.GetRun(each, generation=generation))).records

    yield export(found.run.id, read)._asdict()


@_subcommand(run_views.flowchart)
@click.argument("workflow")
def graph(operator: Operator, workflow: str) -> Iterator[run_views.Flowchart]:
    """Print a workflow as a Mermaid flowchart."""
    yield run_views.Flowchart(workflow, flowchart(_entry(operator, workflow).workflow))


def _entry(operator: Operator, name: str) -> Entry:
    settings = operator.settings()
    entries = WorkflowRegistry(settings, settings.agent.instruction.text if settings.agent.instruction else "").entries
    if name not in entries:
        raise Denied(f"the settings have no workflow named {name!r}. {suggest(name, entries)}")
    return entries[name]
