"""`doctor`: every check that `up` would make, with nothing started."""

from collections.abc import Container, Iterator
from contextlib import contextmanager
from functools import partial

from agentd.base.text import count
from agentd.base.values import Json
from agentd.dev.protocol import Caller
from agentd.stack import planning
from agentd.stack.claims import check_ports
from agentd.stack.host import Host
from agentd.stack.problems import StackError
from agentd.stack.project import Project, read_project
from agentd.stack.root import find_root


class _Checks(list[dict[str, Json]]):
    """The results of the checks so far, in the order in which they are reported."""

    @contextmanager
    def making(self, name: str) -> Iterator[list[str]]:
        """The block passes by saying something, and fails by raising."""
        try:
            yield (said := list[str]())
        except StackError as error:
            for problem in error.problems:
                self.add(name, False, problem.message, " ".join(problem.suggestions))
        else:
            self.add(name, True, " ".join(said))

    def add(self, name: str, did_pass: bool, message: str, fix: str | None = None) -> None:
        self.append({"name": name, "didPass": did_pass, "message": message, "fix": fix})

    def passed(self, name: str) -> bool:
        return any(check["name"] == name and check["didPass"] for check in self)


def examine(caller: Caller, own_ports: Container[int]) -> dict[str, Json]:
    checks, host = _Checks(), Host(caller.env)
    with checks.making("project") as said:
        said.append(f"The project is in {(root := find_root(caller.cwd))}.")
    if checks.passed("project"):
        with checks.making("manifests") as said:
            project = read_project(root)
            planning.choose(project, None, ())
            said.append(f"{count(len(project.services), 'service')}: {', '.join(project.services)}.")
    if checks.passed("manifests"):
        _examine_services(project, host, own_ports, checks)
    return {
        "ready": all(check["didPass"] for check in checks),
        "inProject": checks.passed("project"),
        "checks": list(checks),
        "host": {"kind": host.kind, "canUp": checks.passed("start"), "containerRuntimeReachable": bool(host.runtime)},
    }


def _examine_services(project: Project, host: Host, own_ports: Container[int], checks: _Checks) -> None:
    services = planning.choose(project, None, ())
    with checks.making("dependencies") as said:
        planning.in_order(project, services)
        said.append("Each dependency exists, and there is no cycle.")
    with checks.making("secrets") as said:
        planning.for_each(services, partial(planning.secrets_of, dotenv=project.dotenv(host.env)))
        said.append("Each required secret is set.")
    with checks.making("start") as said:
        planning.for_each(services, partial(planning.way_to_start, host=host))
        said.append("Each service has a way to start here.")
    with checks.making("ports") as said:
        check_ports(services, own_ports)
        said.append("No other program holds a service's port.")
    for warning in project.warnings:
        checks.add("warning", True, warning, "It has no effect here. Correct it, or do without it.")
