"""The whole settings model, and the checks that reach across its sections."""

from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import BeforeValidator

from agentd.base.errors import suggest
from agentd.config.fields import setting
from agentd.config.validation import Location
from agentd.runtime import settings as runtime
from agentd.tools.policy import servers_matching

Problem = tuple[Location, str]


class Settings(runtime.Settings):
    config_version: Annotated[Literal[1, 2, "1", "2"], BeforeValidator(str)] | None = setting(
        None, "Optional. Both versions mean the same."
    )


def cross_check(settings: Settings, broken: set[str]) -> Iterator[Problem]:
    """Says nothing about a section that is `broken`, since it holds only defaults."""
    if "agent" not in broken and settings.agent.instruction is None:
        yield (), "nothing to do. Give --instruction TEXT, or agent.instruction in a file. See agentd --help."
    if "intelligence" not in broken and not settings.intelligence.endpoints:
        yield (), "no model endpoint. Give --intelligence URL, or intelligence.endpoints in a file."
    if settings.intelligence.token and settings.intelligence.token_file:
        yield ("intelligence", "token_file"), "give this or intelligence.token, not both."
    if "mcp" not in broken:
        yield from _check_servers(settings)


def _check_servers(settings: Settings) -> Iterator[Problem]:
    names = [server.name for server in settings.mcp.servers]
    for place, name in enumerate(names):
        if name in names[:place]:
            yield ("mcp", "servers", place, "name"), f"another server is already named {name!r}."
    for key in ("allow", "deny"):
        for place, pattern in enumerate(getattr(settings.agent.tools, key)):
            if not pattern.startswith("*") and not any(servers_matching(pattern, names)):
                hint = suggest(pattern.partition(".")[0], names)
                yield ("agent", "tools", key, place), f"{pattern!r} is not server.tool for any server. {hint}"
