"""The declaration of every command: its `op`, its roles, its help, its arguments and its result.

The supervisor checks what arrives against these classes, and the Python clients send them. Each module holds one
subject, and in it a record with no docstring is the result of the command below it. To add a command, declare it there
and name it in a union at that module's end. `mypy` then points to the `match` that must carry it out.
"""

from typing import Any, NamedTuple, get_args

from agentd.runtime.access import APPROVERS, EVERYONE, Roles
from agentd.runtime.control.ops.artifacts import *
from agentd.runtime.control.ops.command import *
from agentd.runtime.control.ops.conversations import *
from agentd.runtime.control.ops.instance import *
from agentd.runtime.control.ops.memory import *
from agentd.runtime.control.ops.overview import *
from agentd.runtime.control.ops.requests import *
from agentd.runtime.control.ops.runs import *
from agentd.runtime.control.ops.sessions import *
from agentd.runtime.control.ops.subagents import *

SharedCommand = (
    SharedArtifactCommand | SharedInstanceCommand | SharedRunCommand | SharedRequestCommand | SharedSubagentCommand
)
"""The commands that both the control socket and the listener take."""

SocketCommand = SocketInstanceCommand | SocketRunCommand | SocketRequestCommand | SocketMemoryCommand
"""The commands that only the control socket takes."""

ListenerCommand = (
    ListenerRunCommand
    | ListenerRequestCommand
    | ListenerSubagentCommand
    | ListenerConversationCommand
    | ListenerSessionCommand
    | ListenerOverviewCommand
)
"""The commands that only the listener takes."""

ON_SOCKET: dict[str, type[Command[Any]]] = {each.op: each for each in get_args(SharedCommand | SocketCommand)}
ON_LISTENER: dict[str, type[Command[Any]]] = {each.op: each for each in get_args(SharedCommand | ListenerCommand)}


class Permission(NamedTuple):
    """Something other than a command that only some roles may do."""

    op: str
    roles: Roles


FOLLOW_FEED = Permission("feed", EVERYONE)
APPROVE_TOOL = Permission("tool.approve", APPROVERS)
PERMISSIONS: dict[str, Roles] = {each.op: each.roles for each in ON_LISTENER.values()} | dict(
    [FOLLOW_FEED, APPROVE_TOOL]
)
"""The roles for all that can be done over the listener: its commands, and two things that are not commands."""
