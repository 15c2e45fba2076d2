"""The connection to Temporal, and the worker through which a replica is given runs."""

import asyncio
import logging
import ssl
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import cache
from pathlib import Path

from temporalio import activity, runtime
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.service import RPCError, RPCStatusCode, TLSConfig
from temporalio.worker import PollerBehaviorSimpleMaximum, UnsandboxedWorkflowRunner, Worker

from agentd import __version__
from agentd.base.errors import ConfigError
from agentd.fleet.workflows import EXECUTE, HEARTBEAT_TIMEOUT, RunWorkflow
from agentd.journal.store import StoreUnavailable
from agentd.runtime.settings.root import Settings

Execute = Callable[[str], Coroutine[None, None, float | None]]

HEARTBEAT = HEARTBEAT_TIMEOUT * 2 / 3
"""Temporal Cloud bills each one. One that is late costs only a retry, which leaves the run where it is."""
_TASK_TIMEOUT = timedelta(seconds=5)
"""A workflow's task is a few lines of code, so a replica that takes longer is not coming back."""
_STICKY_TIMEOUT = timedelta(seconds=1)
_RPC_TIMEOUT = timedelta(seconds=5)
_UNBOUNDED = 100_000
_POLLS = PollerBehaviorSimpleMaximum(2)
"""Few, since Temporal still answers the open polls of a replica that has frozen."""
_OURS_TO_FIX = RPCStatusCode.NOT_FOUND, RPCStatusCode.UNAUTHENTICATED, RPCStatusCode.PERMISSION_DENIED


class Temporal:
    """A client of Temporal, bound to the task queue of one fleet."""

    def __init__(self, client: Client, queue: str) -> None:
        self.client = client
        self.queue = queue

    @classmethod
    async def connect(cls, settings: Settings) -> "Temporal":
        """Raises `ConfigError`, or `StoreUnavailable` if it may work later."""
        engine, place = settings.engine, f"Temporal at {settings.engine.address}"
        try:
            client = await Client.connect(
                engine.address,
                namespace=engine.namespace,
                api_key=engine.api_key.value if engine.api_key else None,
                tls=engine.uses_tls and _tls(settings),
                runtime=_runtime(),
            )
            await client.workflow_service.describe_namespace(DescribeNamespaceRequest(namespace=engine.namespace))
        except RPCError as error:
            kind = ConfigError if error.status in _OURS_TO_FIX else StoreUnavailable
            raise kind(f"engine: {place} refuses the namespace {engine.namespace}: {error}") from None
        except RuntimeError as error:
            how = "with" if engine.uses_tls else "without"
            raise StoreUnavailable(f"cannot reach {place}, {how} TLS: {error}") from None
        return cls(client, f"{engine.task_queue}.{settings.agent.name}")

    async def wake(self, run_id: str) -> None:
        """Signals a run's workflow, and starts it if there is none. Raises `RPCError`."""
        await self.client.start_workflow(
            RunWorkflow.run,
            run_id,
            id=f"{self.queue}/{run_id}",
            task_queue=self.queue,
            start_signal="wake",
            task_timeout=_TASK_TIMEOUT,
            rpc_timeout=_RPC_TIMEOUT,
        )


class RunWorker:
    """Temporal's worker on a replica. It runs the runs' workflows, and their one activity."""

    def __init__(
        self, temporal: Temporal, execute: Execute, is_in_touch: Callable[[], bool], settings: Settings
    ) -> None:
        """An activity fails, and so goes to another replica, unless this one `is_in_touch` with the store."""
        self._temporal = temporal
        self._execute = execute
        self._is_in_touch = is_in_touch
        self._settings = settings
        self._working: asyncio.Task[None] | None = None
        self._executions: set[asyncio.Task[float | None]] = set()
        self._is_stopping = False
        self._is_closed = False

    @contextmanager
    def running(self, on_end: Callable[[], None]) -> Iterator[None]:
        """Leaving fails the activities that are left. It does not wait for Temporal, which may be down."""
        if not self._is_stopping:
            self._working = asyncio.create_task(self._work())
            self._working.add_done_callback(lambda _: on_end())
        try:
            yield
        finally:
            self._is_closed = True
            self.stop_polling()
            for execution in self._executions:
                execution.cancel()

    def check(self) -> None:
        """Raises the error that has ended the worker, if one has."""
        if self._working and self._working.done() and not self._working.cancelled():
            self._working.result()

    def stop_polling(self) -> None:
        if self._working and not self._is_stopping:
            self._working.cancel()  # It then shuts down, once its activities have returned.
        self._is_stopping = True

    async def until_stopped(self) -> None:
        if self._working:
            await asyncio.wait([self._working])

    async def _work(self) -> None:
        await Worker(
            self._temporal.client,
            task_queue=self._temporal.queue,
            build_id=__version__,  # The SDK would otherwise hash every module, and stop the loop meanwhile.
            workflows=[RunWorkflow],
            activities=[self._attend],
            workflow_runner=UnsandboxedWorkflowRunner(),
            max_concurrent_activities=self._settings.engine.capacity or _UNBOUNDED,
            workflow_task_poller_behavior=_POLLS,
            activity_task_poller_behavior=_POLLS,
            sticky_queue_schedule_to_start_timeout=_STICKY_TIMEOUT,
            max_heartbeat_throttle_interval=HEARTBEAT / 2,
            graceful_shutdown_timeout=timedelta(seconds=self._settings.lifecycle.drain_timeout),
        ).run()

    @activity.defn(name=EXECUTE)
    async def _attend(self, run_id: str) -> float | None:
        self._executions.add(execution := asyncio.create_task(self._execute(run_id)))
        try:
            while self._is_in_touch() and not self._is_closed:
                await asyncio.wait([execution], timeout=HEARTBEAT.total_seconds())
                if not execution.done():
                    activity.heartbeat()
                elif not execution.cancelled():
                    return execution.result()
        finally:
            self._executions.remove(execution)
            execution.cancel()
        raise ApplicationError("its replica has stopped, or lost the store", category=ApplicationErrorCategory.BENIGN)


@cache
def _runtime() -> runtime.Runtime:
    """By default, the SDK's core writes lines of its own to stderr."""
    forwarding = runtime.LogForwardingConfig(logging.getLogger("temporalio.core"))
    lines = runtime.LoggingConfig(runtime.LoggingConfig.default.filter, forwarding)
    return runtime.Runtime(telemetry=runtime.TelemetryConfig(logging=lines), worker_heartbeat_interval=None)


def _tls(settings: Settings) -> TLSConfig:
    """The SDK trusts either the system's roots or those that it is given, so it is given both."""
    tls, extra = settings.engine.tls, settings.security.tls_ca
    try:
        roots = [Path(each) for each in (extra, ssl.get_default_verify_paths().cafile) if each]
        return TLSConfig(
            server_root_ca_cert=b"\n".join(each.read_bytes() for each in roots) if extra else None,
            domain=tls.server_name,
            client_cert=tls.cert.read_bytes() if tls.cert else None,
            client_private_key=(tls.key or tls.cert).read_bytes() if tls.cert else None,
        )
    except OSError as error:
        raise ConfigError(f"engine.tls: {error.filename}: {error.strerror}.") from None
