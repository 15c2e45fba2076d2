"""Running the supervisor in this process, from `proc.start` to `proc.exit`.

The listeners, the peers and the fleet are plugged into it here, and each is imported only if the settings need it.
"""

import asyncio
import io
import os
import signal
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from msgspec.structs import asdict

import agentd.ui
from agentd import __version__
from agentd.app.instances import Registration
from agentd.app.invoking import invoked
from agentd.app.loading import Loaded, load
from agentd.base.authorized import Authorized
from agentd.base.collector import start_collecting
from agentd.base.effects import CallPeer
from agentd.base.errors import ConfigError, explain
from agentd.base.outcomes import Outcome
from agentd.base.status import EXIT_CODES
from agentd.process.privacy import keep_private
from agentd.runtime.boot.setup import Configuration
from agentd.runtime.control.ports import Host, Listener, Peers
from agentd.runtime.lifecycle import Ending
from agentd.runtime.notices.rendering import Identity
from agentd.runtime.observe.vitals import Companion
from agentd.runtime.runs.manager import new_run_id
from agentd.runtime.settings.root import Settings
from agentd.runtime.supervisor import JoinFleet, Launch, Supervisor
from agentd.telemetry.log import Log, Sink, capture_libraries
from agentd.telemetry.log_file import LogFile
from agentd.telemetry.otel import exporting
from agentd.telemetry.sinks import stderr_sink

Deliver = Callable[[Ending, str, int], None]
"""Hands over how the process ended, its run id, and the exit code."""

_SIGNALS = signal.SIGTERM, signal.SIGINT
_HANDLED = *_SIGNALS, signal.SIGHUP


def launch(
    loaded: Loaded,
    deliver: Deliver,
    *,
    fresh: bool = False,
    is_under_init: bool = False,
    lifeline: int | None = None,
    companions: Sequence[Companion] = (),
    token: str | None = None,
    observer: Sink | None = None,
    host: Host | None = None,
    log_file: LogFile | None = None,
    on_ready: Callable[[], None] = lambda: None,
) -> int:
    """Returns the exit code. If the descriptor `lifeline` closes, the run is killed. `token` makes an operator.

    `log_file` has captured stderr, and is kept within its bound.
    """
    keep_private()
    settings, shown = loaded.settings, loaded.settings.observability
    reader = _Reader(loaded)
    run_id = settings.lifecycle.run_id or new_run_id()
    context = {"run_id": run_id, "agent_id": "sup", "agent_path": "0", "comp": "supervisor"}

    def exit_code(ending: Ending) -> int:
        return supervisor.settings.lifecycle.exit_code(ending.status)

    def note_ready() -> None:
        start_collecting()
        registration.note_ready()
        on_ready()

    signal.pthread_sigmask(signal.SIG_BLOCK, _HANDLED)  # Until there is a supervisor to take them.
    registration = Registration(loaded, is_detached=log_file is not None and lifeline is None)
    with stderr_sink(shown.log_format) as sink:
        bounded = log_file.bounding(sink) if log_file else sink
        log = Log(bounded, loaded.redactor, shown.log_level, shown.log_content, context)
        capture_libraries(log)
        if observer:
            log.observe(observer)
        log.info(
            "proc.start",
            pid=os.getpid(),
            version=__version__,
            name=loaded.name,
            mode="daemon" if settings.is_daemon else "once",
            mcp_servers=len(settings.mcp.servers),
            subscribe=sum(start.kind == "subscribe" for each in settings.workflows for _, start in each.starts()),
        )
        for problem in loaded.warnings:
            log.warn("config.warning", problem=problem)
        if settings.init.model_fields_set and not is_under_init:
            log.warn("config.warning", problem="the init settings do nothing without --init")
        supervisor = Supervisor(
            Launch(
                configuration=reader.configuration(),
                read_again=reader.read_again,
                identity=_identity(loaded),
                run_id=run_id,
                fresh=fresh,
                layers=loaded.layers,
                companions=companions,
                listeners=list(_listeners(settings, token, log)),
                peers=_LazyPeers(settings, log),
                join_fleet=_join_fleet(settings),
                host=host,
                log=log,
            )
        )
        try:
            with exporting(log, loaded.name, settings.observability.traceparent):
                ending = asyncio.run(_supervise(supervisor, lifeline, note_ready))
        except Exception as error:
            log.error("proc.error", traceback=traceback.format_exc())
            ending = Ending("failed", f"internal error: {explain(error)}")
    ending = replace(ending, error=loaded.redactor.with_stars(ending.error))
    ending = _deliver(lambda: deliver(ending, run_id, exit_code(ending)), ending)
    log.always(
        "error" if EXIT_CODES[ending.status] else "info",
        "proc.exit",
        status=ending.status,
        code=exit_code(ending),
        error=ending.error or None,
        **asdict(ending.usage),
    )
    registration.note_exit(ending.status, exit_code(ending), ending.error)
    return exit_code(ending)


def _identity(loaded: Loaded) -> Identity:
    """`agentd runs` is given the same files, and as flags whatever else says where the store is."""
    settings, files = loaded.settings, loaded.sources.files
    flags = [word for path in files for word in ("-c", str(path.absolute()))]
    for key, value in {"agent.name": settings.agent.name, "store.file.path": settings.store.file.path}.items():
        is_in_environment = f"AGENTD_{key.replace('.', '_').upper()}" in os.environ | loaded.dotenv
        if value and (is_in_environment or loaded.sources.overrides.get_path(key.split("."))):
            flags += f"--{key}", str(value)
    is_reachable = settings.is_daemon or settings.store_kind != "memory"
    return Identity(settings.agent.name or (files[0].stem if files else "agentd"), flags if is_reachable else None)


def _listeners(settings: Settings, token: str | None, log: Log) -> Iterator[Listener]:
    if settings.a2a.listen:
        from agentd.listener.listener import listener

        yield partial(listener, settings, token, Path(agentd.ui.__file__).with_name("web"), log)
    if settings.webhooks.listen:
        from agentd.listener import webhooks

        yield partial(webhooks.listener, settings, log)


def _join_fleet(settings: Settings) -> JoinFleet | None:
    if not settings.engine.is_fleet:
        return None
    from agentd.fleet.replica import Replica

    return Replica.join


class _LazyPeers:
    """The A2A peers, imported only if there are any. An import stalls the loop, so it is done early if it can be."""

    def __init__(self, settings: Settings, log: Log) -> None:
        self._log = log
        self._peers = self._load() if settings.a2a.peers else None

    async def call(self, effect: Authorized[CallPeer], configuration: Configuration, seconds: float) -> Outcome:
        self._peers = self._peers or self._load()
        return await self._peers.call(effect, configuration, seconds)

    async def aclose(self) -> None:
        if self._peers:
            await self._peers.aclose()

    def _load(self) -> Peers:
        from agentd.listener.a2a import peers

        return peers.Peers(self._log)


class _Spent(io.BytesIO):
    """Stands in for stdin during a reload, since reading the real one would stop the loop."""

    def read(self, size: int | None = None, /) -> bytes:
        raise ValueError("stdin cannot be read again.")


class _Reader:
    """Reads the settings again, from the same files, variables and flags."""

    def __init__(self, loaded: Loaded) -> None:
        self._loaded = loaded
        self._exported = loaded.dotenv
        os.environ.update(self._exported)  # For the proxy, CA and tracing variables, which no reload changes.

    def configuration(self) -> Configuration:
        loaded = self._loaded
        return Configuration(loaded.settings, loaded.name, loaded.redactor, loaded.secrets, loaded.files)

    def read_again(self) -> Configuration:
        if not all(path.is_file() or path.is_dir() or not path.exists() for path in self._loaded.files):
            raise ConfigError("some of the settings came from a pipe, which cannot be read again.")
        stdin, sys.stdin = sys.stdin, io.TextIOWrapper(_Spent())
        for name in self._exported:  # Or they would pass for the real environment, and win.
            del os.environ[name]
        try:
            self._loaded = invoked(load(self._loaded.sources), self._loaded.settings.invocation)
        finally:
            os.environ.update(self._exported)
            sys.stdin = stdin
        return self.configuration()


async def _supervise(supervisor: Supervisor, lifeline: int | None, on_ready: Callable[[], None]) -> Ending:
    loop = asyncio.get_running_loop()

    def orphaned(descriptor: int) -> None:
        loop.remove_reader(descriptor)
        supervisor.drain()
        supervisor.stop()

    for number in _SIGNALS:
        loop.add_signal_handler(number, supervisor.stop)
    loop.add_signal_handler(signal.SIGHUP, supervisor.reload)
    if lifeline is not None:
        loop.add_reader(lifeline, orphaned, lifeline)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _HANDLED)
    try:
        return await supervisor.supervise(on_ready)
    finally:
        signal.pthread_sigmask(signal.SIG_BLOCK, _HANDLED)  # The outcome is settled, and must be told.


def _deliver(deliver: Callable[[], None], ending: Ending) -> Ending:
    """A result that was not delivered is no success. A new signal ends the wait for a reader."""
    for number in _SIGNALS:
        signal.signal(number, signal.SIG_IGN)  # Forgets any that is pending.
        signal.signal(number, signal.default_int_handler)
    try:
        try:
            signal.pthread_sigmask(signal.SIG_UNBLOCK, _SIGNALS)
            deliver()
        finally:
            signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)
    except OSError as error:
        return replace(ending, status="failed", error=f"cannot write the result: {error.strerror}")
    except KeyboardInterrupt:
        return replace(ending, status="interrupted", error="stopped while writing the result")
    return ending
