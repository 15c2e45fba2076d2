"""The commands that list and steer subagents."""

from msgspec import Struct

from agentd.runtime.access import (
    OPERATORS,
    READERS,
)
from agentd.runtime.control.ops.command import Change, Query
from agentd.runtime.runs import page_views


class ListSubagents(Query[list[page_views.SubagentView]]):
    """List the subagents of the unfinished runs, and then of the latest runs that had any."""

    op = "subagent.list"
    roles = READERS


class SubagentKey(Struct):
    run: str
    key: str


class TellSubagent(Change[SubagentKey]):
    """Send a message to a warm subagent."""

    op = "subagent.send"
    roles = OPERATORS
    run: str
    key: str
    message: str


class KillSubagent(Change[SubagentKey]):
    """Kill a subagent."""

    op = "subagent.kill"
    roles = OPERATORS
    run: str
    key: str


SharedSubagentCommand = TellSubagent | KillSubagent
ListenerSubagentCommand = ListSubagents
