"""The reports of `agentd stack`, for a person."""

import zlib
from collections.abc import Sequence
from datetime import datetime

import click

from agentd.base.text import count, printable
from agentd.base.values import Json
from agentd.cli.columns import columns
from agentd.dev.protocol import presentable
from agentd.stack.problems import Problem

_STATES = {"healthy": "green", "completed": "green", "failed": "red", "unhealthy": "red", "restarting": "yellow"}
_LEVELS = {"error": "red", "warn": "yellow"}
_LABELS = "cyan", "magenta", "blue", "green", "bright_cyan", "bright_magenta", "bright_blue"


def problems(found: Sequence[Problem]) -> None:
    for problem in found:
        click.echo(f"agentd: {_safe(problem.message)} {click.style(f'[{problem.code}]', dim=True)}", err=True)
        for suggestion in problem.suggestions:
            click.echo(f"  {_safe(suggestion)}", err=True)


def doctor(data: Json) -> None:
    for check in data["checks"]:
        mark, colour = (
            ("FAIL", "red") if not check["didPass"] else ("warn", "yellow") if check["fix"] else ("ok", "green")
        )
        click.echo(f"{click.style(mark.ljust(4), fg=colour)}  {_safe(check['message'])}")
        if not check["didPass"]:
            click.echo(f"      {_safe(check['fix'])}")
    containers = "with" if data["host"]["containerRuntimeReachable"] else "without"
    verdict = "The stack can start." if data["ready"] else "The stack cannot start yet."
    click.echo(f"\n{verdict} This host is {data['host']['kind']}, {containers} a container runtime.")


class Progress:
    """A line on stderr for each service's change of state."""

    def __init__(self) -> None:
        self.resources: Json = None
        self._shown: dict[str, str] = {}

    def __call__(self, status: Json) -> None:
        self.resources = [each for each in status["resources"] if each["state"] != "down"]
        width = max((len(each["name"]) for each in self.resources), default=0)
        for each in self.resources:
            # That nothing listens yet is no news, but a wrong answer is.
            detail = "" if (each["detail"] or "").startswith("nothing") else each["detail"]
            line = click.style(each["state"], fg=_STATES.get(each["state"])) + (f": {_safe(detail)}" if detail else "")
            if self._shown.get(each["name"]) != line and (each["state"] != "waiting" or detail):
                self._shown[each["name"]] = line
                click.echo(f"{each['name']:{width}}  {line}", err=True)


def up(data: Json) -> None:
    if data["resources"] is None:
        click.echo(f"It would start, in this order: {', '.join(data['services'])}")
        return
    click.echo(err=True)
    _table(data["resources"])
    click.echo("\nThe stack was already running, and is ready." if data["alreadyRunning"] else "\nThe stack is ready.")


def status(data: Json) -> None:
    if "discovery" in data:
        _no_services(data["discovery"]["paths"])
    else:
        _table(data["resources"])
    if (readiness := data["tilt"]["readiness"]) is None:
        click.echo("\nThe stack is down.")
    elif readiness["ready"]:
        click.echo("\nThe stack is ready.")
    else:
        click.echo(
            f"\nThe stack is not ready: {count(len(readiness['failures']), 'failure')}, {readiness['pending']} pending."
        )
        failures = {each["name"]: f"it {each['message']}" for each in readiness["failures"]}
        for each in data["resources"]:
            if note := failures.get(each["name"], each["detail"]):
                click.echo(f"  {each['name']}: {_safe(note)}")


def resources(data: Json) -> None:
    if "discovery" in data:
        _no_services(data["discovery"]["paths"])
        return
    keys = "name", "stack", "type", "port", "path"
    rows = [[each[key] for key in keys] for each in presentable(data["resources"])]
    click.echo(columns([("SERVICE", "STACK", "TYPE", "PORT", "PATH"), *rows]))


def written(data: Json, next_command: str) -> None:
    click.echo(f"Wrote {_safe(' and '.join(data['files']))}. Next: {next_command}")


class Lines:
    """Prints batches of log lines, each under its service's name, in a column that only ever widens."""

    def __init__(self) -> None:
        self._width = 0

    def __call__(self, lines: Json) -> None:
        self._width = max([self._width, *(len(line["resource"]) for line in lines)])
        for line in lines:
            clock = f"{datetime.fromisoformat(line['time']).astimezone():%H:%M:%S}"
            colour = _LABELS[zlib.crc32(line["resource"].encode()) % len(_LABELS)]
            label = click.style(f"{line['resource']:{self._width}} |", fg=colour)
            text = click.style(_safe(line["text"]), fg=_LEVELS.get(line["level"]))
            click.echo(f"{click.style(clock, dim=True)} {label} {text}")


def _table(found: Json) -> None:
    rows = [[each[key] for key in ("name", "type", "state", "port", "url")] for each in found]
    click.echo(columns([("SERVICE", "TYPE", "STATE", "PORT", "URL"), *rows]))


def _no_services(globs: Sequence[str]) -> None:
    click.echo(f"There are no services: no service.json is under {_safe(', '.join(globs))}.")
    click.echo("Make one with `agentd stack resource NAME --type backend`, or correct discovery.paths.")


def _safe(text: str) -> str:
    return printable(presentable(text)).replace("\n", " ")
