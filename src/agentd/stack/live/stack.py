"""One project's running stack: a machine for each service, with their ports, logs, watcher and ingress."""

import asyncio
from collections.abc import Container, Mapping
from functools import partial

from agentd.base.values import Json
from agentd.dev import ports
from agentd.dev.procs.output import News
from agentd.process.kernel import Kernel
from agentd.stack.live.ingress import Ingress
from agentd.stack.live.logs import Logs
from agentd.stack.live.machine import Machine, MachineDeps
from agentd.stack.live.watching import Watch, Watcher
from agentd.stack.live.wiring import wire
from agentd.stack.plan import Plan, Service


class Stack:
    """The running services of one project."""

    def __init__(self, kernel: Kernel, root: str, avoid: Container[int]) -> None:
        self.root = root
        self.news = News()
        self.logs = Logs()
        self.services: dict[str, Service] = {}
        self._machines: dict[str, Machine] = {}
        self._chosen_ports: dict[str, int] = {}
        self._deps = MachineDeps(kernel, self._machines, self.news, self.logs)
        self._ingress = Ingress(self._machines, avoid)
        self._watcher = Watcher()
        self._is_closing = False

    async def apply(self, plan: Plan, env: Mapping[str, str]) -> None:
        """Starts what is new, and restarts what has changed or failed. A service that was deleted is stopped."""
        self.services = {service.name: service for service in plan.services}
        for name in self._machines.keys() - {service.name for service in plan.services if service.runs}:
            await self._machines[name].close()
            del self._machines[name]
        self.logs.conceal(plan.dotenv)
        assigned = self._assign_ports()
        jobs = [wire(launch, plan, assigned) for launch in plan.launches]
        all_jobs = {name: each.job for name, each in self._machines.items()} | {job.service.name: job for job in jobs}
        await self._watcher.watch([Watch.of(job, partial(self._changed, name)) for name, job in all_jobs.items()])
        for job in jobs:
            self.logs.conceal(job.secrets, however_short=True)
            if (name := job.service.name) not in self._machines:
                self._machines[name] = Machine(job, env, plan.timeout, self._deps)
            else:
                self._machines[name].update(job, env, plan.timeout)
        await self._ingress.open(plan.name)

    async def close(self) -> None:
        """A service stops before those that it depends on."""
        self._is_closing = True
        self.news.announce()
        await self._watcher.close()
        await self._ingress.close()
        left = dict(self._machines)
        while left:
            needed = {name for machine in left.values() for name in machine.job.needs}
            layer = left.keys() - needed or set(left)
            await asyncio.gather(*(left.pop(name).close() for name in layer))
        self.logs.close()

    async def confirm(self) -> None:
        await asyncio.gather(*(machine.confirm() for machine in self._machines.values()))

    def status(self) -> dict[str, Json]:
        machines = self._machines.items()
        failures = [{"name": name, "message": each.failure} for name, each in machines if each.failure]
        pending = sum(not (each.is_ready or each.failure) for _, each in machines)
        is_ready = bool(machines) and not (pending or failures or self._is_closing)
        return {
            "resources": list(map(self._resource, self.services.values())),
            "readiness": {"ready": is_ready, "pending": pending, "failures": failures},
            "overdue": [name for name, each in machines if each.is_overdue],
            "is_closing": self._is_closing,
        }

    def claims(self) -> dict[int, str]:
        return {each.job.port: name for name, each in self._machines.items() if each.job.port}

    def ports_in_use(self) -> set[int]:
        return {each.job.port for each in self._machines.values() if each.job.port and each.state != "failed"}

    def _resource(self, service: Service) -> dict[str, Json]:
        if (machine := self._machines.get(service.name)) is None:
            return service.resource() | {"url": None, "directUrl": None, "state": "down", "detail": None}
        service, port = machine.job.service, machine.job.port
        return service.resource() | {
            "port": port,
            "url": self._ingress.url(service),
            "directUrl": f"http://localhost:{port}" if service.route else None,
            "state": machine.state,
            "detail": machine.detail,
        }

    def _assign_ports(self) -> dict[str, int]:
        """A port that was chosen for a service stays its own until `down`, unless another program has taken it."""
        for name, machine in self._machines.items():
            if machine.state == "failed" and name in self._chosen_ports and ports.is_taken(self._chosen_ports[name]):
                del self._chosen_ports[name]
        unplaced = [name for name, each in self.services.items() if each.listens and not each.port]
        spare = set(ports.free_ports(len(unplaced))) - set(self._chosen_ports.values())
        self._chosen_ports = {name: self._chosen_ports.get(name) or spare.pop() for name in unplaced}
        return self._chosen_ports | {name: each.port for name, each in self.services.items() if each.port}

    def _changed(self, name: str, reason: str, is_trouble: bool) -> None:
        if is_trouble:
            self.logs.of(name).note(f"warning: {reason}")
        elif name in self._machines:
            self._machines[name].restart(reason)
