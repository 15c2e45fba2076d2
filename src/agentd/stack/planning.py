"""From a project to a plan: which services start, in what order and by what means. Each step raises `StackError`."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import TypeVar

from agentd.base.errors import suggest
from agentd.dev.procs.detect import detect_from
from agentd.dev.protocol import Refusal
from agentd.stack.host import Host
from agentd.stack.plan import Launch, Plan, Service
from agentd.stack.problems import Problem, StackError
from agentd.stack.project import Project

T = TypeVar("T")

_PROGRAM = re.compile(r"\s*(?>(?:exec\s+)?)(\w[\w.+-]*)(?:\s+(?![\s(])|$)")
"""The program of a shell line, if it starts with a plain name."""


def make_plan(project: Project, host: Host, chosen: Sequence[Service], containers: bool, timeout: float) -> Plan:
    needs, dotenv = in_order(project, chosen), project.dotenv(host.env)

    def launch(service: Service) -> Launch:
        argv = way_to_start(service, host, containers)
        secrets, runtime = secrets_of(service, dotenv), None if argv else host.runtime
        return Launch(service=service, needs=needs[service.name], secrets=secrets, argv=argv, runtime=runtime)

    return Plan(
        root=str(project.root),
        name=project.name,
        services=tuple(project.services.values()),
        launches=tuple(for_each((project.services[name] for name in needs), launch)),
        dotenv=dotenv,
        timeout=timeout,
    )


def for_each(services: Iterable[Service], step: Callable[[Service], T]) -> list[T]:
    """The problems of all the services are raised together."""
    results, problems = [], list[Problem]()
    for service in services:
        try:
            results.append(step(service))
        except StackError as error:
            problems += error.problems
    if problems:
        raise StackError(*problems)
    return results


def of_stack(project: Project, stack: str | None) -> list[Service]:
    stacks = {service.stack for service in project.services.values()}
    if stack is not None and stack not in stacks:
        hint = f"To start one service, give --only {stack}." if stack in project.services else suggest(stack, stacks)
        raise StackError.of("UNKNOWN_SERVICE", f"There is no stack named {stack}.", hint)
    return [service for service in project.services.values() if stack in (None, service.stack)]


def choose(project: Project, stack: str | None, only: Sequence[str]) -> list[Service]:
    offered = {service.name: service for service in of_stack(project, stack)}
    for name in only:
        if name not in offered:
            where = f" in the stack {stack}" if stack else ""
            raise StackError.of("UNKNOWN_SERVICE", f"There is no service named {name}{where}.", suggest(name, offered))
        if not offered[name].runs:
            raise StackError.of("USAGE", f"{name} is of the type {offered[name].type}, which does not run.", "Omit it.")
    if chosen := [offered[name] for name in only or offered if offered[name].runs]:
        return chosen
    raise StackError.of(
        "COMMAND_FAILED",
        f"There is no service to start under {', '.join(project.paths)}.",
        "Make one with `agentd stack resource NAME --type backend`, or correct discovery.paths.",
    )


def in_order(project: Project, chosen: Iterable[Service]) -> dict[str, tuple[str, ...]]:
    """These services and all that they need, each after its own dependencies, and with their names."""
    needs: dict[str, tuple[str, ...]] = {}
    unseen = list(chosen)
    while unseen:
        if (service := unseen.pop(0)).name not in needs:
            needs[service.name] = _needs(project, service)
            unseen += (project.services[name] for name in needs[service.name])
    try:
        return {name: needs[name] for name in TopologicalSorter(needs).static_order()}
    except CycleError as error:
        cycle = error.args[1][::-1]
        files = [project.services[name].file for name in cycle[:-1]]
        message = f"{files[0]}: dependsOn goes in a circle: {' -> '.join(cycle)}."
        raise StackError.of("DEPENDENCY_CYCLE", message, f"Remove one of these from {' or '.join(files)}.") from None


def _needs(project: Project, service: Service) -> tuple[str, ...]:
    """A name is that of a service, or failing that of a stack."""
    found: list[Service] = []
    for name in service.depends_on:
        members = [each for each in project.services.values() if each.stack == name]
        if name in project.services and not (members and name == service.name):
            found.append(project.services[name])
        elif members:
            found += (each for each in members if each is not service)
        else:
            message = f"{service.file}: dependsOn names {name[:100]!r}, which is no service or stack."
            raise StackError.of(
                "INVALID_MANIFEST", message, suggest(name, project.services), "Or add a service for it."
            )
    return tuple(dict.fromkeys(each.name for each in found if each.runs))


def secrets_of(service: Service, dotenv: Mapping[str, str]) -> dict[str, str]:
    if missing := [name for name in service.required_secrets if not dotenv.get(name)]:
        message = f"{service.file}: secrets.required names {', '.join(missing)}, which .env does not set."
        raise StackError.of("MISSING_SECRET", message, f"Add {missing[0]}=... to .env, in the project's root.")
    return {name: dotenv[name] for name in (*service.required_secrets, *service.optional_secrets) if name in dotenv}


def way_to_start(service: Service, host: Host, prefers_containers: bool = False) -> tuple[str, ...]:
    """Its command, or none if it is to be a container."""
    if (service.image or service.dockerfile) and (prefers_containers or not service.command):
        _check_container(service, host)
        return ()
    if service.command:
        argv: tuple[str, ...] = "/bin/sh", "-c", service.command
        first = _PROGRAM.match(service.command)
        program = first and first[1]
    else:
        argv = _script(service)
        program = argv[0]
    if program and not host.has(program, service):
        message = f"{service.file}: {service.name} is started by {program}, which is not on PATH."
        raise StackError.of("HOST_UNSUPPORTED", message, f"Install {program}, or set dev.command to something else.")
    return argv


def _check_container(service: Service, host: Host) -> None:
    for path in filter(None, (service.context, service.dockerfile)):
        if not Path(path).exists():
            fix = "Give dockerfile and context from the service's own folder."
            raise StackError.of("INVALID_MANIFEST", f"{service.file}: {path} does not exist.", fix)
    if host.runtime is None:
        message = f"{service.file}: {service.name} is a container, and neither Docker nor Podman answers here."
        raise StackError.of("HOST_UNSUPPORTED", message, "Start one of them, or run it as a process by dev.command.")


def _script(service: Service) -> tuple[str, ...]:
    try:
        scripts = detect_from(file).scripts if (file := Path(service.folder, "package.json")).is_file() else {}
    except Refusal as refusal:
        raise StackError.of("INVALID_MANIFEST", str(refusal), "Correct the file, and try again.") from None
    if script := scripts.get("dev") or scripts.get("start"):
        return tuple(script)
    raise StackError.of(
        "INVALID_MANIFEST",
        f"{service.file}: nothing says how to start {service.name}.",
        'Add "dev": {"command": "..."}, an image, a dockerfile, or a dev script in its package.json.',
    )
