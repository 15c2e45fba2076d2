"""One port for the whole stack, which routes by host and path."""

import socket
from collections.abc import Container, Mapping
from contextlib import suppress

import h11

from agentd.dev import ports
from agentd.dev.http import Target, is_local
from agentd.dev.proxy.relay import Declined, Relay
from agentd.dev.proxy.rewriting import Route, header, host_of
from agentd.stack.live.machine import Machine
from agentd.stack.plan import Service, slug

_PORTS = range(8080, 8180)


class Ingress:
    """The reverse proxy in front of a stack's services."""

    def __init__(self, machines: Mapping[str, Machine], avoid: Container[int]) -> None:
        self._machines = machines
        self._domain = ""
        self._relay = Relay(_first_free(avoid), self._route, lambda _: None)

    async def open(self, project: str) -> None:
        was_open, self._domain = self._domain, f"{slug(project)}.localhost"
        if not was_open:
            await self._relay.open()

    async def close(self) -> None:
        await self._relay.close()

    def url(self, service: Service) -> str | None:
        return service.route and f"http://{service.route[0]}.{self._domain}:{self._relay.port}{service.route[1]}"

    def _route(self, request: h11.Request) -> Route:
        host, (path, mark, query) = host_of(request), request.target.partition(b"?")
        if not is_local(host):
            raise Declined(403, "the ingress answers only to names under localhost")
        here = {
            route[1].encode(): machine.job
            for machine in self._machines.values()
            if (route := machine.job.service.route) and host == f"{route[0]}.{self._domain}"
        }
        frontends = [job for job in here.values() if job.service.type == "frontend"]
        if prefixes := [prefix for prefix in here if (path + b"/").startswith(prefix + b"/")]:
            job = here[prefix := max(prefixes, key=len)]
            if path == prefix and frontends and b"text/html" in header(request, b"accept"):
                raise Declined(307, "a page's relative links need the final slash", prefix + b"/" + mark + query)
        elif len(frontends) == 1:  # Its pages may ask for /assets/main.js, knowing of no prefix.
            job, prefix = frontends[0], b""
        else:
            urls = filter(None, (self.url(machine.job.service) for machine in self._machines.values()))
            raise Declined(404, "\n  ".join(["no running service has this route. There are:", *urls]))
        if (state := self._machines[job.service.name].state) not in ("starting", "healthy", "unhealthy"):
            raise Declined(503, f"{job.service.name} is not running: its state is {state}")
        return Route(Target("localhost", job.port or 0), (path.removeprefix(prefix) or b"/") + mark + query, prefix)


def _first_free(avoid: Container[int]) -> socket.socket:
    for port in _PORTS:
        if port not in avoid and not ports.is_taken(port):
            with suppress(OSError):
                return ports.listen(port)
    return ports.listen(0)
