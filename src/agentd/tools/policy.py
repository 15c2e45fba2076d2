"""Which tools a grant holds, and whether it is safe to hold them together. No IO."""

from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from typing import get_args

from agentd.base.effects import Grant
from agentd.base.outcomes import Tool
from agentd.tools.settings import Server, Tag, ToolPolicy

RESOURCES = "resource_read"
"""Globs see the reading of a server's resources as a tool of this name."""


def resource_reader(server: str) -> Tool:
    return Tool(server, RESOURCES, "", {}, read_only=True)


def matches(tool: Tool, patterns: Iterable[str]) -> bool:
    names = f"{tool.server}.{tool.name}", f"{tool.server}__{tool.name}"
    return any(fnmatchcase(name, pattern) for pattern in patterns for name in names)


def is_granted(tool: Tool, policy: ToolPolicy, grant: Grant) -> bool:
    return (
        matches(tool, policy.allow)
        and not matches(tool, policy.deny)
        and (tool.read_only or not policy.read_only)
        and all(each.servers is None or tool.server in each.servers for each in grant)
        and all(each.tools is None or matches(tool, each.tools) for each in grant)
    )


def may_reach(server: str, grant: Grant) -> bool:
    """Whether a grant could hold any tool of a server, whatever its tools turn out to be."""
    return all(
        (each.servers is None or server in each.servers)
        and (each.tools is None or any(server in servers_matching(pattern, [server]) for pattern in each.tools))
        for each in grant
    )


def needs_approval(tool: Tool, approve: Sequence[str]) -> bool:
    is_destructive = tool.destructive and not tool.read_only
    return "all" in approve or ("destructive" in approve and is_destructive) or matches(tool, approve)


def approves(approve: Sequence[str], control_tool: str) -> bool:
    """Whether a model needs approval to start a run, or to delegate. Either may do anything."""
    return bool({"all", "destructive", control_tool}.intersection(approve))


def tags_of(tool: str, server: Server) -> set[Tag]:
    lists = [tags for pattern, tags in server.tags.items() if fnmatchcase(tool, pattern)]
    return {tag for tags in lists for tag in tags} if lists else {"untrusted_input"}


def trifecta(tagged: Iterable[tuple[str, set[Tag]]]) -> str | None:
    """If these tools hold all three tags, a phrase that names one for each."""
    holders: dict[Tag, str] = {}
    for name, tags in tagged:
        holders = dict.fromkeys(tags, name) | holders
    if len(holders) < len(get_args(Tag)):
        return None
    return ", ".join(f"{tag} ({holders[tag]})" for tag in get_args(Tag))


def is_wildcard(pattern: str) -> bool:
    return any(character in pattern for character in "*?[")


def servers_matching(pattern: str, servers: Sequence[str]) -> Iterator[str]:
    """The servers whose tools a pattern could match."""
    head = pattern[: min((pattern.index(each) for each in "*?[" if each in pattern), default=len(pattern))]
    for server in servers:
        prefixes = f"{server}.", f"{server}__"
        if head.startswith(prefixes) or (head != pattern and any(each.startswith(head) for each in prefixes)):
            yield server
