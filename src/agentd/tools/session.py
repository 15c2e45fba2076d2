"""One MCP session, on the official SDK. The SDK's types and errors go no further than this module."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any

import httpx2
import mcp_types as types
from mcp import Client, ConnectionClosedError, MCPError, RequestTimeoutError, SessionNotFoundError
from pydantic import ValidationError

from agentd import __version__
from agentd.base.effects import Tool, ToolOutput
from agentd.base.errors import explain, innermost
from agentd.base.units import show_duration, show_size
from agentd.base.values import Json, as_text, check_depth
from agentd.telemetry.log import Log
from agentd.tools.errors import NeverRan, Rejected, Unanswered

MAX_PAGES = 1000


class Session:
    def __init__(self, server: str, client: Client, timeout: float) -> None:
        self._server = server
        self._client = client
        self._timeout = timeout
        self.protocol = client.protocol_version
        self.has_resources = client.server_capabilities.resources is not None

    async def list_tools(self) -> list[Tool]:
        if self._client.server_capabilities.tools is None:
            return []
        pages = await self._pages(self._client.list_tools)
        return [self._tool(tool) for page in pages for tool in page.tools]

    async def call(self, tool: str, arguments: dict[str, Json], meta: Json) -> ToolOutput:
        with self._translated_errors():
            result = await self._client.call_tool(tool, arguments, meta=meta)
            check_depth(result.structured_content)
        texts = [_text(block) for block in result.content]
        if not texts and result.structured_content is not None:  # Otherwise it repeats the content.
            texts.append(as_text(result.structured_content))
        return ToolOutput("\n".join(texts), result.structured_content, "failed" if result.is_error else None)

    async def read(self, uri: str) -> ToolOutput:
        with self._translated_errors():
            result = await self._client.read_resource(uri)
        return ToolOutput("\n".join(map(_contents, result.contents)))

    async def list_resources(self) -> ToolOutput:
        pages = await self._pages(self._client.list_resources)
        fields = {"uri", "name", "description", "mime_type"}
        found = [resource for page in pages for resource in page.resources]
        listing = [each.model_dump(include=fields, by_alias=True, exclude_none=True) for each in found]
        return ToolOutput(as_text(listing))

    async def _pages(self, fetch: Callable[..., Awaitable[Any]]) -> list[Any]:
        with self._translated_errors():
            pages = [await fetch()]
            while cursor := pages[-1].next_cursor:
                if len(pages) == MAX_PAGES:
                    raise Rejected(f"the server's list runs to more than {MAX_PAGES} pages")
                pages.append(await fetch(cursor=cursor))
        return pages

    def _tool(self, tool: types.Tool) -> Tool:
        hints = tool.annotations or types.ToolAnnotations()
        return Tool(
            self._server,
            tool.name,
            tool.description or "",
            tool.input_schema,
            read_only=hints.read_only_hint is True,
            idempotent=hints.idempotent_hint is True,
            destructive=hints.destructive_hint is not False,
        )

    @contextmanager
    def _translated_errors(self) -> Iterator[None]:
        try:
            yield
        except SessionNotFoundError as error:
            raise NeverRan("the server forgot the session") from error
        except RequestTimeoutError as error:
            raise Unanswered(f"it timed out after {show_duration(self._timeout)}") from error
        except MCPError as error:
            if _never_connected(error):
                raise NeverRan(describe(error)) from error
            lost = error.code in (types.CONNECTION_CLOSED, types.PARSE_ERROR)
            raise (Unanswered if lost else Rejected)(describe(error)) from error
        except (ValueError, RuntimeError) as error:
            raise Unanswered(describe(error)) from error


@asynccontextmanager
async def open_session(
    server: str, transport: Any, mode: str, timeout: float, probe_timeout: float, log: Log
) -> AsyncIterator[Session]:
    async def tolerate(message: Any, call_next: Callable[[Any], Awaitable[Json]]) -> Json:
        """Keeps a server's silence at the probe, or one bad tool, from costing the whole server."""
        if message.method == "server/discover":
            try:
                return await asyncio.wait_for(call_next(message), probe_timeout)
            except TimeoutError:
                raise MCPError(types.REQUEST_TIMEOUT, "no answer to server/discover") from None
        result = await call_next(message)
        if message.method == "tools/list" and isinstance(result.get("tools"), list):
            result["tools"] = [tool for tool in result["tools"] if _is_usable(tool, log)]
        return result

    client = Client(
        transport,
        mode=mode,
        client_info=types.Implementation(name="agentd", version=__version__),
        read_timeout_seconds=timeout,
        validate_tool_results=False,  # The call has run by then: the model should see what it returned.
        middleware=[tolerate],
        cache=None,
    )
    async with client:
        if mode not in ("auto", "legacy"):  # Pinning skips the probe, which is what lists the capabilities.
            client.session.adopt(
                types.DiscoverResult.model_validate(await client.session.send_discover(mode))
            )
        yield Session(server, client, timeout)


def describe(error: BaseException) -> str:
    error = innermost(error)
    unparsed = (
        isinstance(error, MCPError) and error.code == types.PARSE_ERROR and "input_value" in error.message
    )
    if unparsed or isinstance(error, ValidationError):  # Their text could quote half of a secret.
        return "the server's answer does not follow the protocol"
    if isinstance(error, MCPError) and isinstance(error.__cause__, httpx2.HTTPError):
        what = "cannot connect" if _never_connected(error) else "connection lost"
        return f"{what}: {explain(error.__cause__)}"
    return explain(error)


def is_hang_up(error: BaseException) -> bool:
    """Whether the server was reached, and closed the connection."""
    error = innermost(error)
    return isinstance(error, ConnectionClosedError) and not _never_connected(error)


def _never_connected(error: MCPError) -> bool:
    """Resuming a broken stream can fail to connect too, but only a POST carries a request."""
    cause = error.__cause__
    return (
        isinstance(error, ConnectionClosedError)
        and isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout)
        and cause.request.method == "POST"
    )


def _is_usable(tool: Json, log: Log) -> bool:
    try:
        check_depth(tool)
        if types.Tool.model_validate(tool, by_name=False).input_schema.get("type") == "object":
            return True
    except ValueError:
        pass
    name = tool.get("name") if isinstance(tool, dict) else None
    log.warn("mcp.tool_skipped", tool=name, error="it is malformed, or its input schema is not an object")
    return False


def _text(block: types.ContentBlock) -> str:
    match block:
        case types.TextContent():
            return block.text
        case types.ImageContent() | types.AudioContent():
            return _placeholder(block.mime_type, block.data)
        case types.ResourceLink():
            return f"[resource {block.name}: {block.uri}]"
        case types.EmbeddedResource():
            return _contents(block.resource)


def _contents(contents: types.TextResourceContents | types.BlobResourceContents) -> str:
    if isinstance(contents, types.TextResourceContents):
        return contents.text
    return _placeholder(contents.mime_type or "binary data", contents.blob)


def _placeholder(kind: str, encoded: str) -> str:
    return f"[{kind}, {show_size(len(encoded) * 3 // 4)}, not shown]"
