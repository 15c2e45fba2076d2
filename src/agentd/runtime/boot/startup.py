"""What comes before the first run: the servers must be up, and the instruction read."""

import asyncio
import io
import time
from collections.abc import Mapping
from itertools import count

from agentd.base.errors import ConfigError
from agentd.base.outages import INSTRUCTION, Trouble
from agentd.base.outcomes import Failure, ToolOutput
from agentd.base.times import timestamp
from agentd.base.units import show_duration
from agentd.base.urls import show_url
from agentd.config.files import read_stream
from agentd.runtime.effects.outage_probe import backoff
from agentd.runtime.settings.instruction import Instruction, artifact_at
from agentd.runtime.settings.root import Settings
from agentd.telemetry.log import Log
from agentd.tools.connection import Connection
from agentd.tools.errors import ServerDown
from agentd.tools.gate import Gate


class InstructionUnavailable(ConfigError):
    """The instruction cannot be read just now. A reload keeps the old settings, as it does for any `ConfigError`."""

    def __init__(self, problem: str, trouble: Trouble) -> None:
        super().__init__(problem)
        self.trouble = trouble


async def connect(connections: Mapping[str, Connection], starting: Settings | None = None) -> None:
    """Waits for each first attempt. Raises `ServerDown` as soon as that of a required server fails.

    A process that is `starting` goes on without a server that is worth waiting for, unless its store is there.
    """

    def can_start_without(server: str, trouble: Trouble | None) -> bool:
        return starting is not None and server != starting.store.mcp.server and _is_worth_waiting(starting, trouble)

    async def first_attempt(connection: Connection) -> None:
        try:
            await connection.session()
        except ServerDown as error:
            if connection.server.required and not can_start_without(connection.server.name, error.trouble):
                raise

    try:
        async with asyncio.TaskGroup() as group:
            for connection in connections.values():
                group.create_task(first_attempt(connection))
    except* ServerDown as errors:
        raise ServerDown("; ".join(map(str, errors.exceptions))) from None


def _is_worth_waiting(settings: Settings, trouble: Trouble | None) -> bool:
    """Whether to start without a server, and wait for it. What a job cannot reach at its start is likely a typo."""
    if trouble is None or not settings.outage_limit:
        return False
    return settings.is_daemon or (trouble.kind == "busy" and trouble.retry_after <= settings.outage_limit)


async def await_instruction(settings: Settings, gate: Gate, log: Log) -> str:
    """Reads the instruction at the start, and waits out an outage of the place that it is in."""
    began, limit = time.monotonic(), settings.outage_limit
    for failures in count():
        try:
            instruction = await read_instruction(settings, gate, log)
            break
        except InstructionUnavailable as error:
            if not failures and error.trouble.kind == "unreachable" and not settings.is_daemon:
                raise ConfigError(*error.problems) from None
            left, delay = began + limit - time.monotonic(), max(backoff(failures), error.trouble.retry_after)
            if left <= error.trouble.retry_after:
                problem = f"{error}. It was not back within limits.outage ({show_duration(limit)})"
                raise InstructionUnavailable(problem if limit else str(error), error.trouble) from None
            if not failures:
                since, limit_ms = timestamp(time.time()), round(limit * 1000)
                log.warn("outage.start", dependency=INSTRUCTION, error=str(error), since=since, limit_ms=limit_ms)
            await asyncio.sleep(min(delay, left))
    if failures:
        log.info("outage.end", dependency=INSTRUCTION, duration_ms=round((time.monotonic() - began) * 1000), runs=0)
    return instruction


async def read_instruction(settings: Settings, gate: Gate, log: Log) -> str:
    instruction = settings.agent.instruction or Instruction()
    if not (uri := instruction.uri):
        return instruction.text
    if uri.lower().startswith(("http:", "https:", "oci:")):
        text = await _download(uri, settings.tls_ca, log)
    else:
        text = await _read_resource(uri, gate, [name for name, each in gate.connections.items() if each.has_resources])
    if not text.strip():
        raise ConfigError(f"the instruction at {show_url(uri)} is empty.")
    return text.strip()


async def _read_resource(uri: str, gate: Gate, servers: list[str]) -> str:
    answers = []
    for server in servers:
        match await gate.read_instruction(server, uri):
            case ToolOutput(text, error=None):
                return text
            case ToolOutput(reason) | Failure(_, reason):
                answers.append(f"{server}: {reason}")
    for connection in gate.connections.values():
        if connection.server.required and connection.down and connection.down.trouble:
            problem = f"cannot read the instruction {uri}: {connection.down}"
            raise InstructionUnavailable(problem, connection.down.trouble)
    raise ConfigError(f"no MCP server offers the instruction {uri} ({'; '.join(answers) or 'none has resources'}).")


async def _download(uri: str, tls_ca: str | None, log: Log) -> str:
    from agentd.runtime.boot import fetch, oci

    try:
        if uri.lower().startswith("oci:"):
            body = await oci.pull(artifact_at(uri), tls_ca, log)
        else:
            async with fetch.fetcher(uri, tls_ca) as http:
                body = (await http.get(uri)).checked().body
    except ValueError as error:
        problem = f"cannot fetch the instruction at {show_url(uri)}: {error}"
        if isinstance(error, fetch.PassingError):
            raise InstructionUnavailable(problem, error.trouble) from None
        raise ConfigError(problem) from None
    return read_stream(io.BytesIO(body), show_url(uri))
