"""`agentd runs replay`: fetching the runs, and showing what today's settings would make of them."""

from collections import Counter
from typing import TYPE_CHECKING

import click

from agentd.app.operating import Operator
from agentd.base.text import clip, count, printable
from agentd.base.values import as_text
from agentd.cli.tally import Tally
from agentd.runtime.access import Denied
from agentd.runtime.control import ops

if TYPE_CHECKING:
    from agentd.app.replaying import Replayed, Replayer

_VERBS = {"refuse": "refuse", "ask": "ask about"}


def one(operator: Operator, run: str, generation: int | None) -> "Replayed":
    if not (records := operator.execute(ops.GetRun(run, generation=generation)).records):
        raise Denied(f"the run {run} was pruned")
    return _replayer(operator).replay(run, records)


def many(operator: Operator, query: ops.ListRuns) -> "list[Replayed]":
    """Oldest first. One that was pruned is left out."""
    replayer, results = _replayer(operator), []
    for run in Tally("runs").over(sorted(operator.execute(query), key=lambda run: run.started)):
        if records := operator.execute(ops.GetRun(run.id, generation=query.generation)).records:
            results.append(replayer.replay(run.id, records))
    if not results:
        raise Denied("there is no such run to replay")
    return results


def show(found: "Replayed | list[Replayed]") -> None:
    if not isinstance(found, list):
        click.echo("It would do the same." if found.same else "It would not do the same: " + _changes(found))
        return
    for each in found:
        if not each.same:
            click.echo(f"{each.run}: {_changes(each)}")
    held = Counter((call.verdict, call.tool) for each in found for call in each.calls)
    for (verdict, tool), calls in held.most_common():
        click.echo(printable(f"In all, today's settings would {_VERBS[verdict]} {count(calls, 'call')} to {tool}."))
    click.echo(f"{sum(each.same for each in found):,} of {count(len(found), 'run')} would do the same.")


def _changes(replayed: "Replayed") -> str:
    calls = (
        f"it would {_VERBS[call.verdict]} {call.tool} {clip(as_text(call.arguments), 200)} at {call.key}: {call.reason}"
        for call in replayed.calls
    )
    lines = filter(None, [replayed.difference, *calls])
    return "\n  ".join(printable(line).replace("\n", " ") for line in lines)


def _replayer(operator: Operator) -> "Replayer":
    from agentd.app.cases.loading import NoSecrets
    from agentd.app.loading import load_sections
    from agentd.app.replaying import Replayer

    settings, (rest, _) = operator.settings(), load_sections(operator.sources, ["intelligence", "mcp"], NoSecrets)
    return Replayer(settings.model_copy(update={"intelligence": rest.intelligence, "mcp": rest.mcp}))
