"""Whether the ports that manifests fix can be had."""

from collections.abc import Container, Iterable, Mapping

from agentd.dev import ports
from agentd.stack.plan import Service
from agentd.stack.problems import Problem, StackError

FIX = 'or change "port". With no "port", a free one is chosen.'


def check_ports(services: Iterable[Service], own: Container[int], claimed: Mapping[int, str] = {}) -> None:
    """`own` are held by the project's running stack. `claimed` are another's, though it may not be listening."""
    taken, problems = dict(claimed), []
    for service in services:
        if (port := service.port) is None:
            continue
        if port in taken:
            problems.append((service, f"port {port} is also that of {taken[port]}", f"Run only one of them, {FIX}"))
        elif port not in own and ports.is_taken(port):
            problems.append((service, ports.in_use(port), f"Stop that program, {FIX}"))
        taken[port] = service.file
    if problems:
        raise StackError(*(Problem("PORT_IN_USE", f"{each.file}: {what}.", (fix,)) for each, what, fix in problems))
