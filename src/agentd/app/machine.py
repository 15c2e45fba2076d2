"""The settings' side of `--init`: what PID 1 is told, and what its supervisor takes from it."""

from dataclasses import replace

from agentd.app.loading import Loaded, Sources, _environment, _merge
from agentd.app.settings import Settings
from agentd.config.secrets import Vault
from agentd.config.validation import validate


def plan_from(sources: Sources) -> dict[str, object]:
    """Judges only `init`. Secrets and other files may be on a disk that is not mounted yet."""
    raw = _merge(sources, _environment(sources)[0])
    for key in raw.keys() - {"init", "lifecycle"}:
        del raw[key]
    problems: list[str] = []
    settings, _ = validate(Settings, raw, Vault({}), problems)
    if problems:
        return {"problems": problems}
    return settings.init.model_dump(exclude={"watchdog"}) | {"run_id": settings.lifecycle.run_id}


def with_run_id(loaded: Loaded, run_id: str) -> Loaded:
    """Each supervisor of one boot has the same id, so that a job goes on where the last one was killed."""
    settings = loaded.settings
    lifecycle = settings.lifecycle.model_copy(update={"run_id": settings.lifecycle.run_id or run_id})
    return replace(loaded, settings=settings.model_copy(update={"lifecycle": lifecycle}))
