"""The commands, once for people, `--json` and MCP alike. Each imports only what it needs: `status` gets polled."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext, suppress
from typing import TYPE_CHECKING

import msgspec

from agentd.base.errors import suggest
from agentd.base.text import clip, printable
from agentd.base.units import show_duration
from agentd.base.values import Json
from agentd.dev.clock import parse_since
from agentd.dev.daemon.client import Client, NotRunning
from agentd.dev.protocol import Refusal, presentable
from agentd.stack.plan import Plan, is_name
from agentd.stack.problems import Problem, Report, StackError
from agentd.stack.root import find_root

if TYPE_CHECKING:
    from agentd.stack.project import Project

TIMEOUT = 300.0
FAILED_UP: Json = {"ok": False, "ready": False, "services": [], "failures": [], "alreadyRunning": False}
_ALREADY_RUNNING = Problem(
    "TILT_ALREADY_RUNNING",
    "The stack is already running.",
    ("Add --force, to stop it and start only these.", "Or leave out --only, to start all the rest."),
)


def reporting(command: Callable[[], Report], failed: Json = None) -> Report:
    """`failed` is the report's data if the command raises."""
    try:
        return command()
    except StackError as error:
        return Report(failed, error.problems)
    except Refusal as refusal:
        return Report(failed, [Problem("COMMAND_FAILED", str(refusal), ())])
    except BrokenPipeError:
        raise
    except OSError as error:
        return Report(failed, [Problem("COMMAND_FAILED", f"{error.filename}: {error.strerror}.", ())])


class Commands:
    """The commands on the stack of the project that the client is in. Each gives a `Report`."""

    def __init__(self, client: Client) -> None:
        self._client = client

    def doctor(self) -> Report:
        from agentd.stack.doctor import examine

        own = set()
        with suppress(StackError, Refusal):
            own = _ports_in_use(self._ask("status"))
        return Report(examine(self._client.caller, own))

    def up(
        self,
        stack: str | None,
        only: Sequence[str],
        *,
        force: bool,
        containers: bool = False,
        dry_run: bool = False,
        timeout: float = TIMEOUT,
        wait: float | None = None,
        show: Callable[[Json], None] = lambda _: None,
    ) -> Report:
        """It fails after `timeout`. With `wait`, it waits that long, and not to be ready by then is no failure."""
        from agentd.stack.claims import check_ports
        from agentd.stack.host import Host

        def prepare() -> Plan:
            from agentd.stack.planning import choose, make_plan

            project = self._project()
            return make_plan(project, host, choose(project, stack, only), containers, timeout)

        _check_names(*filter(None, [stack]), *only)
        root, host = find_root(self._client.caller.cwd), Host(self._client.caller.env)
        with nullcontext(prepare()) if dry_run else self._client.starting_during(prepare) as plan:
            data = FAILED_UP | {"services": [launch.service.name for launch in plan.launches]}
            if (before := self._ask("status")) is not None:
                data["alreadyRunning"] = True
                if only and not force:
                    return Report(data, [_ALREADY_RUNNING])
            if dry_run:
                check_ports((launch.service for launch in plan.launches), _ports_in_use(before))
                return Report(data | {"ok": True})
            if before is None and any(launch.runtime for launch in plan.launches):
                host.remove_containers(root)
            answer = _checked(self._client.ask("stack.up", {"plan": plan, "force": force}))
        data["alreadyRunning"] = answer["was_running"]
        status = None
        for status in self._watch("progress", timeout=timeout if wait is None else wait):
            show(status)
        return _outcome(plan, data, status, must_be_ready=wait is None)

    def down(self) -> Report:
        from agentd.stack.host import Host
        from agentd.stack.project import read_project

        self._ask("down")
        root = find_root(self._client.caller.cwd)
        try:
            has_containers = any(each.image or each.dockerfile for each in read_project(root).services.values())
        except StackError:  # A broken manifest must not keep a stack up.
            has_containers = True
        if has_containers:
            Host(self._client.caller.env).remove_containers(root)
        return Report({"ok": True})

    def status(self) -> Report:
        if (status := self._ask("status")) is None:
            down = {"url": None, "directUrl": None, "state": "down", "detail": None}
            project = self._project()
            resources = [service.resource() | down for service in project.services.values()]
            return Report({"resources": resources, "tilt": {"readiness": None}, **_where_we_looked(project)})
        return Report({"resources": status["resources"], "tilt": {"readiness": status["readiness"]}})

    def logs(self, services: Sequence[str], tail: int, since: str | None) -> Report:
        return Report({"lines": [line for lines in self.log_batches(services, tail, since, False) for line in lines]})

    def log_batches(self, services: Sequence[str], tail: int, since: str | None, follow: bool) -> Iterator[Json]:
        _check_names(*services)
        try:
            moment = 0 if since is None else parse_since(since)
        except Refusal as refusal:
            raise StackError.of("USAGE", str(refusal), "Give since as a duration.") from None
        is_up = False
        for event in self._watch("logs", services=services, tail=tail, since=moment, follow=follow):
            is_up = True
            yield event["lines"]
        if not is_up:
            check_known(services, list(self._project().services) if services else [])
            raise StackError.of("TILT_NOT_RUNNING", "The stack is not running.", "Start it with `agentd stack up`.")

    def resources(self, stack: str | None) -> Report:
        from agentd.stack.planning import of_stack

        _check_names(*filter(None, [stack]))
        project = self._project()
        found = [each.resource() | {"path": each.file.rpartition("/")[0]} for each in of_stack(project, stack)]
        return Report({"resources": found, **_where_we_looked(project)})

    def _project(self) -> "Project":
        from agentd.stack.project import read_project

        project = read_project(find_root(self._client.caller.cwd))
        for warning in project.warnings:
            print(f"agentd: warning: {printable(presentable(warning))}", file=sys.stderr)
        return project

    def _ask(self, op: str) -> Json:
        """`None` if the stack is down."""
        *_, last = None, *self._watch(op)
        return last

    def _watch(self, op: str, **arguments: object) -> Iterator[Json]:
        root = str(find_root(self._client.caller.cwd))
        with suppress(NotRunning):
            yield from map(_checked, self._client.watch(f"stack.{op}", {"root": root, **arguments}))


def check_known(names: Sequence[str], known: Sequence[str]) -> None:
    for name in names:
        if name not in known:
            raise StackError.of("UNKNOWN_SERVICE", f"There is no service named {name}.", suggest(name, known))


def _where_we_looked(project: "Project") -> dict[str, Json]:
    """For a report that lists no service, since the globs are then the likely cause."""
    return {} if project.services else {"discovery": {"paths": list(project.paths)}}


def _check_names(*names: str) -> None:
    for name in names:
        if not is_name(name):
            raise StackError.of("USAGE", f"{clip(name, 100)!r} is not a name.", "Use letters, digits, dots, - and _.")


def _checked(answer: Json) -> Json:
    if "problems" in answer:
        raise StackError(*msgspec.convert(answer["problems"], list[Problem]))
    return answer


def _ports_in_use(status: Json) -> set[int]:
    return (
        {each["port"] for each in status["resources"] if each["state"] not in ("down", "failed")} if status else set()
    )


def _outcome(plan: Plan, data: Json, status: Json, *, must_be_ready: bool) -> Report:
    if status is None or status["is_closing"]:
        return Report(data, [Problem("TILT_NOT_RUNNING", "The stack was stopped as it started.", ("Start it again.",))])
    readiness, resources = status["readiness"], {each["name"]: each for each in status["resources"]}
    problems = [
        Problem("UP_RESOURCE_FAILED", f"{each['name']} {each['message']}", _advice(each["name"]))
        for each in readiness["failures"]
        if each["name"] not in status["overdue"]
    ]
    if not problems and not readiness["ready"] and (must_be_ready or readiness["failures"]):
        late = [each for each in resources.values() if each["state"] not in ("healthy", "completed", "down")]
        problems = [
            Problem(
                "UP_TIMEOUT",
                f"{each['name']} is not ready after {show_duration(plan.timeout)}: {each['detail'] or each['state']}.",
                (
                    "It is still being tried. Check its healthCheckPath, and that it listens on PORT.",
                    _advice(each["name"])[0],
                ),
            )
            for each in [each for each in late if each["state"] != "waiting"] or late
        ]
    return Report(data | {"ok": not problems, "ready": readiness["ready"], "failures": readiness["failures"]}, problems)


def _advice(name: str) -> tuple[str, str]:
    return (
        f"Read `agentd stack logs --service {name}`.",
        "The stack is still up. Once it is fixed, a change to its watched files or another `up` restarts it.",
    )
