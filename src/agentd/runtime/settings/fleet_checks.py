"""Checks of the `engine` section against the rest of the settings, some of which a fleet cannot honour."""

from collections.abc import Iterator
from importlib.util import find_spec

from agentd.config.validation import Location
from agentd.runtime.settings.root import Settings

_UPGRADE = (
    "a fleet needs store.kind: postgres, and no longer runs on an mcp store. Drain every replica, write a config with "
    "store.postgres.url in place of store.mcp, and run: agentd store copy -c OLD --to NEW. Unfinished runs then go on."
)


def check_engine(settings: Settings, broken: set[str]) -> Iterator[tuple[Location, str]]:
    engine, tls = settings.engine, settings.engine.tls
    if not engine.is_fleet:
        if "kind" not in engine.model_fields_set and engine.model_fields_set:
            yield ("engine",), "would do nothing without kind: temporal."
        return
    if find_spec("temporalio") is None:
        yield ("engine", "kind"), "temporal needs the temporal extra. In agentd's clone, run: pip install '.[temporal]'"
    if tls.key and not tls.cert:
        yield ("engine", "tls", "key"), "needs engine.tls.cert."
    if not engine.uses_tls and (tls.cert or tls.server_name):
        yield ("engine", "tls", "enabled"), "is false, so the rest of engine.tls would do nothing."
    if engine.api_key and not (engine.uses_tls or engine.is_on_loopback):
        yield ("engine", "api_key"), "would cross the network in the clear. Turn engine.tls on."
    if "agent" not in broken and not settings.agent.name:
        yield ("engine", "kind"), "a fleet needs agent.name, which is what its replicas have in common."
    if "store" not in broken and settings.store_kind == "mcp":
        yield ("engine", "kind"), _UPGRADE
    elif "store" not in broken and settings.store_kind != "postgres":
        yield ("engine", "kind"), "a fleet needs a store that its replicas share. Set store.postgres.url."
    if not broken & {"workflows", "lifecycle", "a2a"} and not settings.is_daemon:
        yield (
            ("engine", "kind"),
            "a fleet cannot run a job. With lifecycle.run_until: drained, `once` fires once for it.",
        )
    if settings.lifecycle.run_id:
        yield ("lifecycle", "run_id"), "cannot work on a fleet, which runs no job."
