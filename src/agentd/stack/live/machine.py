"""The state machine of one service.

    waiting -> (building) -> starting -> healthy <-> unhealthy
                                 any -> restarting -> waiting, or completed, failed or down

One task takes it through these. Whatever interrupts that, be it a changed file or `down`, cancels the task and waits
for its process to go. So no wait can get stuck, and there are never two of a service.
"""

import asyncio
import time
from collections.abc import Mapping
from typing import Literal, NamedTuple

from agentd.base.errors import explain
from agentd.base.units import show_duration
from agentd.dev import ports
from agentd.dev.procs.output import News
from agentd.process.child import Child
from agentd.process.kernel import Kernel
from agentd.process.restart_policy import RestartPolicy
from agentd.stack.live.health import complaint_about, pause_after
from agentd.stack.live.logs import Logs
from agentd.stack.live.programs import Programs
from agentd.stack.live.wiring import Job

State = Literal[
    "waiting", "building", "starting", "healthy", "unhealthy", "restarting", "completed", "failed", "stopping", "down"
]

STAYS_UP = 1.0
RELAPSE = 10.0
"""How long a service that was healthy may go without answering, before that is a failure."""


class MachineDeps(NamedTuple):
    """What all the machines of a stack share."""

    kernel: Kernel
    machines: Mapping[str, "Machine"]
    news: News
    logs: Logs


class _CannotStart(Exception):
    """A service's build failed, or its port is taken."""


class Machine:
    """Keeps one service running, and knows its state. Making one starts it.

    `failure` stands, through any restarts, until the service is healthy or somebody changes something.
    """

    def __init__(self, job: Job, env: Mapping[str, str], timeout: float, deps: MachineDeps) -> None:
        self.job = job
        self.state: State = "waiting"
        self.detail: str | None = None
        self.failure: str | None = None
        self.is_overdue = False
        self._env = env
        self._timeout = timeout
        self._deps = deps
        self._log = deps.logs.of(job.service.name)
        self._lives: asyncio.Task[None] | None = None
        self._interrupted = asyncio.Event()
        self._doubted = asyncio.Event()
        self._supervising = asyncio.create_task(self._supervise())

    @property
    def is_ready(self) -> bool:
        return self.state in ("healthy", "completed")

    def update(self, job: Job, env: Mapping[str, str], timeout: float) -> None:
        has_changed, self.job, self._env, self._timeout = job != self.job, job, env, timeout
        if has_changed or self.failure:
            self.restart("its settings changed" if has_changed else "`up` was run again")

    def restart(self, reason: str) -> None:
        if self.state not in ("stopping", "down"):
            self._log.note(f"restarting, since {reason}")
            self._interrupt("restarting", reason)

    async def close(self) -> None:
        self._interrupt("stopping", None)
        await self._supervising

    async def confirm(self) -> None:
        """A healthy service is asked again only when somebody wants to know, so its log is not filled with checks."""
        if self.state == "healthy":
            doubted, complaint = self._doubted, await complaint_about(self.job)
            if complaint and self.state == "healthy" and doubted is self._doubted:
                self._log.note(f"warning: it is not healthy, as {complaint}")
                self._enter("unhealthy", complaint)
                doubted.set()

    def _interrupt(self, state: State, reason: str | None) -> None:
        lives, self._lives = self._lives, None
        if lives is not None:
            lives.cancel()
        self._interrupted.set()
        self.failure, self.is_overdue, self._doubted = None, False, asyncio.Event()
        self._enter(state, reason)

    async def _supervise(self) -> None:
        while self.state != "stopping":
            self._interrupted.clear()
            programs = Programs(self.job, self._env, self._deps.kernel, self._log)
            lives = self._lives = asyncio.create_task(self._live(programs))
            await self._interrupted.wait()
            await asyncio.wait([lives])
            await programs.clean_up()
        self._enter("down")

    async def _live(self, programs: Programs) -> None:
        restart_policy, probation = RestartPolicy(), STAYS_UP
        try:
            await self._await_dependencies()
            if programs.needs_building:
                self._enter("building")
                if (builder := await programs.build()).code:
                    raise _CannotStart(f"its build {builder.fate}")
            while True:
                began = time.monotonic()
                child, was_healthy = await self._run(programs, probation)
                delay = restart_policy.died(uptime := time.monotonic() - began)
                # What ended after two seconds is not shown to be well by lasting one.
                probation = STAYS_UP + (uptime if uptime < restart_policy.stable_after else 0)
                is_again = self._after_exit(child, was_healthy, restart_policy)
                await programs.clean_up()
                if not is_again:
                    return
                await asyncio.sleep(delay)
                await self._await_dependencies()
        except Exception as error:  # Whatever it is, the service must not seem to be on its way.
            self._fail("failed", f"could not start: {explain(error)}")

    async def _await_dependencies(self) -> None:
        machines = self._deps.machines
        while unready := [name for name in self.job.needs if name in machines and not machines[name].is_ready]:
            self._enter("waiting", f"it needs {', '.join(unready)}")
            await self._deps.news.next.wait()

    async def _run(self, programs: Programs, probation: float) -> tuple[Child, bool]:
        """One life of its process, and whether it was ever healthy."""
        if self.job.port and ports.is_taken(self.job.port):  # Whatever holds it would answer in its place.
            raise _CannotStart(ports.in_use(self.job.port))
        async with programs.running() as child:
            self._log.note(f"started, as pid {child.pid}")
            self._enter("starting")
            checking = asyncio.create_task(self._check(programs, probation))
            try:
                await child.exited.wait()
            finally:
                checking.cancel()
            was_healthy = self.state != "starting"
            if was_healthy:
                self._enter("unhealthy", f"it {child.fate}")
        return child, was_healthy

    async def _check(self, programs: Programs, probation: float) -> None:
        """A check that fails never ends a process: that is for its restart policy alone."""
        if (service := self.job.service).type == "migrator":
            return
        if not service.health_path and not (service.listens and service.port):
            await programs.begun()
            await asyncio.sleep(probation)
        patience = self._timeout
        while True:
            began = time.monotonic()
            while (complaint := await complaint_about(self.job)) and not self._interrupted.is_set():
                if (waited := time.monotonic() - began) >= patience and not self.failure:
                    self.is_overdue = self.state == "starting"
                    self._fail(self.state, f"has not been healthy for {show_duration(patience)}: {complaint}")
                self._enter(self.state, complaint)
                await pause_after(complaint, waited, self._log)
            if self._interrupted.is_set():
                return
            self.failure, self.is_overdue, self._doubted, patience = None, False, asyncio.Event(), RELAPSE
            self._log.note("healthy")
            self._enter("healthy")
            await self._doubted.wait()

    def _after_exit(self, child: Child, was_healthy: bool, restart_policy: RestartPolicy) -> bool:
        """Whether it is to be started again."""
        service = self.job.service
        policy = "no" if service.type == "migrator" else service.restart
        is_wanted = policy != "no" and (policy != "on-failure" or child.code != 0)
        self.is_overdue = False
        if child.code == 0 and not is_wanted and not service.listens:
            self.failure = None
            self._log.note("completed")
            self._enter("completed")
        elif is_wanted and restart_policy.tripped:
            self._fail("failed", f"{child.fate}, and has ended {restart_policy.deaths} times in a row", quote=True)
        elif is_wanted and was_healthy:
            self._log.note(f"restarting, since it {child.fate}")
            self._enter("restarting", f"it {child.fate}")
        else:
            when = "" if was_healthy or service.type == "migrator" else " before it was healthy"
            self._fail("restarting" if is_wanted else "failed", f"{child.fate}{when}", quote=True)
        return is_wanted and not restart_policy.tripped

    def _fail(self, state: State, what: str, *, quote: bool = False) -> None:
        last = self._log.last_line() if quote else None
        self.failure = f"{what}. Its last line: {last}" if last else f"{what}."
        self._log.note(f"error: it {what}")
        self._enter(state, f"it {what}")

    def _enter(self, state: State, detail: str | None = None) -> None:
        if (state, detail) != (self.state, self.detail):
            self.state, self.detail = state, detail
            self._deps.news.announce()
