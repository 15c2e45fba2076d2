"""Plugging a config into `agentd serve`."""

from contextlib import AbstractAsyncContextManager
from pathlib import Path

from agentd.app.loading import load
from agentd.app.sources import Sources
from agentd.base.errors import ConfigError
from agentd.config.origin import Origin, sourced
from agentd.runtime.boot.storage import folder_of
from agentd.serve.options import Options
from agentd.serve.running import Opener
from agentd.serve.service import Service
from agentd.serve.workflows import workflow_service


def config_opener(file: Path, options: Options) -> Opener:
    def open_service() -> AbstractAsyncContextManager[Service]:
        overrides = {"lifecycle.run_until": "drained"}
        overrides |= {"store.file.path": options.store} if options.store else {}
        overrides |= {"agent.approval_timeout": f"{options.pause_ttl:f}"} if options.pause_ttl else {}
        sources = Sources(files=[file])
        for path, value in overrides.items():
            sources.overrides.put_path(path.split("."), sourced(value, Origin()), Origin())
        loaded = load(sources)
        if not (manual := [workflow for workflow in loaded.settings.workflows if workflow.manual_start]):
            raise ConfigError(f"{file}: nothing to serve. Give a workflow a start with kind: manual.")
        flags = [f"--config={file}", *(f"--{path}={value}" for path, value in overrides.items())]
        return workflow_service(manual, folder_of(loaded.settings, loaded.name), flags)

    return open_service
