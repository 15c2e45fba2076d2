"""The Rust agentd's names for the control tools, and the settings that use them."""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import get_args

from agentd.app.rust.rules import Found, items_of, listed, names_in, word_for
from agentd.app.rust.variables import declares_their_version
from agentd.base.values import Json
from agentd.config.origin import Table
from agentd.config.warnings import warn
from agentd.runtime.settings.root import AgentTools, ControlToolName

NAMES: dict[str, ControlToolName] = {
    "memory.get": "memory_get",
    "memory.set": "memory_set",
    "memory.list": "memory_search",
    "memory.delete": "memory_delete",
    "plan.create": "plan",
    "plan.get": "plan",
    "plan.update": "plan",
    "plan.clear": "plan",
    "artifact.create": "artifact_create",
    "artifact.get": "artifact_get",
    "artifact.delete": "artifact_delete",
    "subagent.run": "subagent_run",
    "subagent.send": "subagent_send",
    "subagent.status": "work_status",
    "subagent.list": "work_status",
    "subagent.await": "work_status",
    "subagent.kill": "work_cancel",
    "workflow.run": "workflow_run",
    "workflow.create": "workflow_define",
    "workflow.update": "workflow_define",
    "workflow.status": "work_status",
    "workflow.cancel": "work_cancel",
    "skills.load": "skill_read",
}
EXEC = "exec.exec"
"""There `exec` is a control tool. Here it is a server's."""
_OURS: tuple[str, ...] = get_args(ControlToolName)
_INTERNAL = "agent", "tools", "internal"
_WAYS_OUT = "security.allow_trifecta", "a2a.tools", "agent.tools.allow", "agent.tools.deny", "agent.tools.read_only"
"""With any of these, the operator may have dealt with a trifecta already."""


def allow(found: Found) -> None:
    """A name that is not theirs is left for validation to judge."""
    if found.value is None:
        return
    if (names := names_in(found.value)) in (["all"], ["*"]):
        found.replace(list(_OURS))
        return
    others = [] if names == ["none"] else [name for name in names if name != "exec"]
    found.replace([ours for name in others for ours in _meant_by(name) or [name]])
    if declares_their_version(found.scope) and has_exec(found.scope) and "exec" not in names:
        _deny(found, [EXEC])
        warn(found.origin.problem(f"{found.origin.written}: it leaves out exec, so no agent or step may call that."))


def has_exec(raw: Table) -> bool:
    """Whatever is not plainly off is left for validation to judge."""
    return word_for(raw.get_path(("security", "exec", "enabled"))).lower() not in ("none", "false", "0", "no", "off")


def preflight(found: Found) -> None:
    if found.value not in ("auto", "never"):
        raise ValueError("can only be auto or never. No call is made before a turn: `auto` lets the agent plan in it.")
    found.drop()
    if found.value == "never":
        return
    warn(found.origin.problem(f"{found.origin.written}: no call is made before a turn here. The agent plans in it."))
    if found.scope.get_path(_INTERNAL) is None:  # A list of the operator's is the last word.
        _set_internal(found, [*_internal(found), "plan"])


def disable(found: Found) -> None:
    found.drop()
    names = names_in(found.value)
    if not all(isinstance(name, str) for name in names):
        raise ValueError("must be a list of the names of tools.")
    if barred := {ours for name in names for ours in _meant_by(name)}:
        _set_internal(found, [name for name in _internal(found) if str(name) not in barred])
    if others := [glob_for(name) for name in names if not _meant_by(name) or str(name).startswith("*")]:
        _deny(found, others)  # `*.delete` means a control tool, and any server's too.


def _deny(found: Found, globs: Iterable[Json]) -> None:
    found.overwrite("agent.tools.deny", [*listed(found.scope.get_path(("agent", "tools", "deny"))), *globs])


def withhold_delegate(found: Found) -> None:
    """There peers have no tag. Only a config that would otherwise be refused as a trifecta is changed."""
    raw, tools = found.scope, _internal(found)
    holds_all = raw.get_path(("a2a", "listen")) and not any(raw.get_path(path.split(".")) for path in _WAYS_OUT)
    if not (found.value and declares_their_version(raw) and holds_all and "delegate" in tools):
        return
    tags = {tag for _, server in items_of(raw.get_path(("mcp", "servers"))) for tag in _tags_of(server)}
    if tags == {"untrusted_input", "sensitive"}:
        _set_internal(found, [name for name in tools if name != "delegate"])
        why = "since with untrusted_input and sensitive tools it would make a trifecta. Steps still reach the peers"
        warn(found.origin.problem(f"a2a.peers: the model is not given delegate, {why}."))


def _tags_of(server: Table) -> list[str]:
    if not (isinstance(tags := server.get("tags"), Table) and tags):
        return ["untrusted_input"]
    return [str(tag) for each in tags.values() for tag in listed(each)]


def glob_for(name: Json) -> Json:
    """There a server's tool goes by its own name, or by `ns.name`."""
    return f"*.{name}" if isinstance(name, str) and "." not in name else name


def _meant_by(name: Json) -> list[str]:
    """Our tools for one of their names, for a family such as `memory`, or for a glob."""
    if not isinstance(name, str):
        return []
    if name in _OURS:
        return [name]
    matching = (theirs for theirs in NAMES if fnmatchcase(theirs, name) or theirs.startswith(f"{name}."))
    return list(dict.fromkeys(NAMES[theirs] for theirs in matching))


def _internal(found: Found) -> list[Json]:
    given = found.scope.get_path(_INTERNAL)
    return listed(AgentTools.model_fields["internal"].default if given is None else given)


def _set_internal(found: Found, names: Iterable[Json]) -> None:
    found.overwrite(".".join(_INTERNAL), list(names))
