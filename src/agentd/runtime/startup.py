"""What comes before the first run: the servers must be up, and the instruction read."""

import asyncio
import io
from collections.abc import Mapping

from agentd.base.effects import Failure, ToolOutput
from agentd.base.errors import ConfigError, explain
from agentd.base.urls import check_url, is_loopback, show_url
from agentd.config.files import MAX_FILE, read_stream
from agentd.runtime.instruction import Instruction
from agentd.runtime.settings import Settings
from agentd.tools.connection import Connection
from agentd.tools.errors import ServerDown
from agentd.tools.gate import Gate

_FETCH_TIMEOUT = 30
_MOST_REDIRECTS = 5


async def connect(connections: Mapping[str, Connection]) -> None:
    """Waits for each first attempt. Raises `ServerDown` as soon as that of a required server fails."""

    async def first_attempt(connection: Connection) -> None:
        try:
            await connection.session()
        except ServerDown:
            if connection.server.required:
                raise

    try:
        async with asyncio.TaskGroup() as group:
            for connection in connections.values():
                group.create_task(first_attempt(connection))
    except* ServerDown as errors:
        raise ServerDown("; ".join(map(str, errors.exceptions))) from None


async def read_instruction(settings: Settings, gate: Gate) -> str:
    instruction = settings.agent.instruction or Instruction()
    if not (uri := instruction.uri):
        return instruction.text
    if uri.lower().startswith(("http:", "https:")):
        text = await _download(uri, settings.tls_ca)
    else:
        text = await _read_resource(uri, gate, [name for name, each in gate.connections.items() if each.has_resources])
    if not text.strip():
        raise ConfigError(f"the instruction at {show_url(uri)} is empty.")
    return text.strip()


async def _read_resource(uri: str, gate: Gate, servers: list[str]) -> str:
    answers = []
    for server in servers:
        match await gate.read(server, uri):
            case ToolOutput(text, error=None):
                return text
            case ToolOutput(reason) | Failure(_, reason):
                answers.append(f"{server}: {reason}")
    raise ConfigError(f"no MCP server offers the instruction {uri} ({'; '.join(answers) or 'none has resources'}).")


async def _download(url: str, tls_ca: str | None) -> str:
    import httpx2

    from agentd.base import tls

    async def check(request: httpx2.Request) -> None:
        check_url(str(request.url))
        if is_loopback(str(request.url)) and not is_loopback(url):
            raise ValueError("it redirects to loopback")

    client = httpx2.AsyncClient(
        verify=tls.context(tls_ca),
        trust_env=not is_loopback(url),
        timeout=None,
        follow_redirects=True,
        max_redirects=_MOST_REDIRECTS,
        event_hooks={"request": [check]},
    )
    body = bytearray()
    try:
        async with asyncio.timeout(_FETCH_TIMEOUT), client, client.stream("GET", url) as response:
            if not response.is_success:
                raise ValueError(f"HTTP {response.status_code}")
            async for chunk in response.aiter_bytes():
                body += chunk
                if len(body) > MAX_FILE:
                    break
    except (httpx2.HTTPError, ValueError, TimeoutError) as error:
        raise ConfigError(f"cannot fetch the instruction at {show_url(url)}: {explain(error)}") from None
    return read_stream(io.BytesIO(body), show_url(url))
