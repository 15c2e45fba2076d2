"""The settings' side of `--init`: what PID 1 is told, and what its supervisor takes from it."""

from collections.abc import Callable
from dataclasses import replace

from agentd.app.loading import Loaded
from agentd.app.settings import Settings
from agentd.app.sources import Sources, merged
from agentd.base.errors import ConfigError
from agentd.base.values import Json
from agentd.config.origin import Origin
from agentd.config.secrets import Vault
from agentd.config.validation import validate


def plan_from(sources: Sources) -> dict[str, object]:
    """What PID 1 is to set up. It checks only `init`, since other files may be on a disk that is not mounted yet."""
    raw = merged(sources)
    for key in raw.keys() - {"init", "lifecycle"}:
        del raw[key]
    problems: list[str] = []
    settings, _ = validate(Settings, raw, Vault({}), problems)
    if problems:
        return {"problems": problems}
    return _set_up(settings) | {"run_id": settings.lifecycle.run_id}


def launch_under_init(loaded: Loaded, plan: dict[str, Json], launch: Callable[..., int]) -> int:
    loaded = _under(plan, loaded)
    if (wanted := loaded.settings.init.watchdog) is None:
        return launch(loaded)
    from agentd.init.events import Events
    from agentd.init.watchdog import Watchdog

    watchdog = Watchdog(wanted, Events(plan["run_id"]))
    code = launch(loaded, companions=[watchdog.pet])
    if code == 0:
        watchdog.disarm()
    return code


def _under(plan: dict[str, Json], loaded: Loaded) -> Loaded:
    """Each supervisor of one boot has the same id, so that a job goes on where the last one was killed."""
    settings = loaded.settings
    if missed := [f"init.{key}" for key, value in _set_up(settings).items() if plan[key] != value]:
        raise ConfigError(f"{', '.join(missed)}: differs from what was read at boot. Keep it on the root file system.")
    if settings.lifecycle.run_id:
        return loaded
    loaded.sources.overrides.put_path(("lifecycle", "run_id"), plan["run_id"], Origin("--init"))  # For a reload.
    lifecycle, store = settings.lifecycle.model_copy(update={"run_id": plan["run_id"]}), settings.store
    if settings.store_kind == "memory":  # Only an id that the user gave asks for a durable store.
        loaded.sources.overrides.put_path(("store", "kind"), "memory", Origin("--init"))
        store = store.model_copy(update={"kind": "memory"})
    return replace(loaded, settings=settings.model_copy(update={"lifecycle": lifecycle, "store": store}))


def _set_up(settings: Settings) -> dict[str, object]:
    return settings.init.model_dump(mode="json", exclude={"watchdog"})
