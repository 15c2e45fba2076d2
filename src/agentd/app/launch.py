"""Running the supervisor in this process, from `proc.start` to `proc.exit`."""

import asyncio
import gc
import os
import secrets
import signal
import time
import traceback
from collections.abc import Callable

from agentd import __version__
from agentd.app.loading import Loaded
from agentd.base.errors import explain
from agentd.base.events import RunEnded
from agentd.base.status import EXIT_CODES
from agentd.runtime.supervisor import Supervisor
from agentd.telemetry.log import Log, capture_libraries
from agentd.telemetry.sinks import stderr_sink

Deliver = Callable[[RunEnded, str, int], None]
"""Hands over how the run ended, its id, and the exit code."""


def launch(loaded: Loaded, deliver: Deliver, lifeline: int | None = None) -> int:
    """Returns the exit code. If the descriptor `lifeline` closes, the run is killed."""
    settings, shown = loaded.settings, loaded.settings.observability
    os.environ.update(loaded.dotenv)
    run_id = settings.lifecycle.run_id or f"{time.time_ns() // 10**6:x}{secrets.token_hex(3)}"
    context = {"run_id": run_id, "agent_id": "sup", "agent_path": "0", "comp": "supervisor"}

    def exit_code(ended: RunEnded) -> int:
        code, instead = EXIT_CODES[ended.status], settings.lifecycle.exit_code_map
        return instead.get(ended.status, instead.get(str(code), code))

    with stderr_sink(shown.log_format) as sink:
        log = Log(sink, loaded.redactor, shown.log_level, shown.log_content, context)
        capture_libraries(log)
        mode = "daemon" if settings.lifecycle.run_until == "drained" else "once"
        servers = len(settings.mcp.servers)
        log.info(
            "proc.start",
            pid=os.getpid(),
            version=__version__,
            name=loaded.name,
            mode=mode,
            mcp_servers=servers,
            subscribe=0,
        )
        try:
            ended = asyncio.run(_supervise(Supervisor(settings, run_id, log), lifeline))
        except Exception as error:
            log.error("proc.error", traceback=traceback.format_exc())
            ended = RunEnded("failed", error=loaded.redactor.mask(f"internal error: {explain(error)}"))
    try:
        deliver(ended, run_id, exit_code(ended))
    except OSError as error:
        ended = RunEnded("failed", error=f"cannot write the result: {error.strerror}", usage=ended.usage)
    log.always(
        "error" if EXIT_CODES[ended.status] else "info",
        "proc.exit",
        status=ended.status,
        code=exit_code(ended),
        error=ended.error or None,
        input_tokens=ended.usage.input_tokens,
        output_tokens=ended.usage.output_tokens,
    )
    return exit_code(ended)


async def _supervise(supervisor: Supervisor, lifeline: int | None) -> RunEnded:
    loop, signals = asyncio.get_running_loop(), (signal.SIGTERM, signal.SIGINT)

    def orphaned(descriptor: int) -> None:
        loop.remove_reader(descriptor)
        supervisor.stop()
        supervisor.stop()

    for number in signals:
        loop.add_signal_handler(number, supervisor.stop)
    if lifeline is not None:
        loop.add_reader(lifeline, orphaned, lifeline)
    try:
        return await supervisor.supervise(on_ready=_start_collecting)
    finally:
        signal.pthread_sigmask(signal.SIG_BLOCK, signals)  # The outcome is settled, and must be told.


def _start_collecting() -> None:
    """The collector is off during start-up, where it would only scan modules. It never needs to."""
    gc.freeze()
    gc.enable()
