"""The whole settings model, and the checks that reach across its sections."""

import os
import shutil
from collections.abc import Iterator
from importlib.util import find_spec
from typing import Annotated, Literal

from pydantic import BeforeValidator

from agentd.app.exposure import check_exposure
from agentd.base.errors import suggest
from agentd.config.fields import section, setting
from agentd.config.validation import Problem
from agentd.init.settings import InitSettings
from agentd.runtime.settings import root as runtime
from agentd.runtime.settings.fleet_checks import check_engine
from agentd.runtime.settings.model_checks import check_models
from agentd.runtime.settings.notify import check_notify
from agentd.tools.policy import servers_matching


class Settings(runtime.Settings):
    config_version: Annotated[Literal[1, 2, "1", "2"], BeforeValidator(str)] | None = setting(
        None, "Optional. With 2, the config is taken to be [the Rust agentd's](compatibility.md#the-rust-agentd)."
    )
    init: InitSettings = section()


def cross_check(settings: Settings, broken: set[str]) -> Iterator[Problem]:
    """The problems that lie between sections, less any that rests on a `broken` one, which holds only defaults."""
    workflows, has_work = settings.workflows, settings.agent.instruction or settings.a2a.listen
    if not broken & {"agent", "workflows", "a2a"} and not workflows and not has_work:
        yield (), f"nothing to do. Give --instruction TEXT, or workflows in a file. {_where_to_look()}"
    if settings.agent.ask_human_fallback == "wait" and not settings.is_daemon and settings.store_kind == "memory":
        yield ("agent", "ask_human_fallback"), "a job with a memory store cannot wait for an answer. Use a file store."
    yield from check_models(settings, broken)
    if settings.store_kind == "mcp" and not settings.store.mcp.server:
        yield ("store", "kind"), "mcp needs store.mcp.server."
    if settings.store_kind == "postgres" and "store" not in broken:
        if not settings.store.postgres.url:
            yield ("store", "kind"), "postgres needs store.postgres.url."
        if not find_spec("psycopg"):
            yield ("store",), "postgres needs the postgres extra. In agentd's clone, run: pip install '.[postgres]'"
    require = settings.init.watchdog and settings.init.watchdog.require
    if require and "workflows" not in broken and require.workflow not in (names := [each.name for each in workflows]):
        hint = suggest(require.workflow, names)
        yield ("init", "watchdog", "require", "workflow"), f"no workflow is named {require.workflow!r}. {hint}"
    if require and settings.engine.is_fleet:
        yield ("init", "watchdog", "require"), "cannot work on a fleet, where a run may end at any replica."
    if "engine" not in broken:
        yield from check_engine(settings, broken)
    if not broken & {"notify", "workflows"}:
        yield from check_notify(settings.notify, workflows)
    if "mcp" not in broken:
        yield from _check_servers(settings)
    if not broken & {"a2a", "webhooks", "interface", "workflows"}:
        yield from check_exposure(settings)
    if workflows or settings.agent.verify:
        yield from check_workflows(settings, broken)


def _where_to_look() -> str:
    """The Rust agentd would have loaded such a file unasked."""
    unread = next((name for name in (".agentd.yml", ".agentd.yaml") if os.path.isfile(name)), None)  # noqa: PTH113
    return f"{unread} is read only with -c {unread}." if unread else "See agentd --help."


def check_workflows(settings: Settings, broken: set[str]) -> Iterator[Problem]:
    from agentd.workflow.checks import check, check_alone

    servers = None if "mcp" in broken else [server.name for server in settings.mcp.servers]
    peers = None if "a2a" in broken else [peer.name for peer in settings.a2a.peers]
    loaded = settings.skills.dir.by_name if settings.skills.dir else {}
    skills = None if "skills" in broken else [name for name, skill in loaded.items() if not skill.is_for_people]
    config, names = None if "vars" in broken else settings.vars, [each.name for each in settings.workflows]
    for place, workflow in enumerate(settings.workflows):
        if workflow.name in names[:place]:
            yield ("workflows", place, "name"), f"another workflow is already named {workflow.name!r}."
        problems = check(workflow, servers, names, config, peers, skills)
        yield from ((("workflows", place, *at), text) for at, text in problems)
    if verify := settings.agent.verify:
        yield from ((("agent", "verify", *at), text) for at, text in check_alone(verify, config))
    kinds = {step.kind for workflow in settings.workflows for _, step in workflow.walk()}
    if names and "agent" not in kinds and not settings.converses and not broken & {"a2a", "intelligence"}:
        for key in ("instruction", "verify"):
            if getattr(settings.agent, key):
                yield ("agent", key), "would do nothing, since no workflow has an agent step."
    if (
        names
        and not settings.is_daemon
        and settings.store_kind == "memory"
        and not kinds & {"once", "loop", "schedule"}
    ):
        yield ("lifecycle", "run_until"), "with idle, nothing here would ever start. Use drained."


def _check_servers(settings: Settings) -> Iterator[Problem]:
    names = [server.name for server in settings.mcp.servers]
    for place, name in enumerate(names):
        if name in names[:place]:
            yield ("mcp", "servers", place, "name"), f"another server is already named {name!r}."
    for place, each in enumerate(settings.mcp.servers):
        if each.command and " " in each.command and not each.args and not shutil.which(each.command):
            yield ("mcp", "servers", place, "command"), "names no program. No shell reads it, so put arguments in args."
    agent = settings.agent
    named = {("store", "mcp"): settings.store.mcp.server, ("agent", "verify"): getattr(agent.verify, "server", None)}
    for at, server in named.items():
        if server and server not in names:
            yield (*at, "server"), f"no server is named {server!r}. {suggest(server, names)}"
    globs = {
        ("tools", "allow"): agent.tools.allow,
        ("tools", "deny"): agent.tools.deny,
        ("approve",): agent.approve_globs,
    }
    for key, patterns in globs.items():
        for place, pattern in enumerate(patterns):
            if not pattern.startswith("*") and not any(servers_matching(pattern, names)):
                hint = suggest(pattern.partition(".")[0], names)
                yield ("agent", *key, place), f"{pattern!r} is not server.tool for any server. {hint}"
