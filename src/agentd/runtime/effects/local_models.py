"""Embedded models: the `local:` and `scripted:` endpoints.

Each is a supervised child, which workers know as a loopback URL with a key.
"""

import asyncio
import os
import re
import secrets
import sys
import time
from collections import deque
from pathlib import PurePath

import msgspec

from agentd.base.errors import ConfigError
from agentd.base.redaction import Redactor
from agentd.config.local import LOCAL, PREFIXES
from agentd.config.secrets import Secret
from agentd.process.child import Child, SpawnError, lines
from agentd.process.kernel import Kernel, Program
from agentd.process.restart_policy import RestartPolicy
from agentd.runtime.effects import llama
from agentd.runtime.settings.intelligence import DEFAULT, EndpointSettings, ModelSettings
from agentd.runtime.settings.root import LimitsSettings, Settings
from agentd.telemetry.children import relay_stderr
from agentd.telemetry.log import Log

DEFAULT_WINDOW = 16384
_DEFAULT_MAX_RUNS = 8
_SCRIPTED = "agentd.runtime.effects.scripted"
_INHERITED = re.compile(
    r"PATH|HOME|LANG|LC_\w+|XDG_CACHE_HOME|(?i:\w+_PROXY)|SSL_CERT_\w+|LD_LIBRARY_PATH|PYTHONHOME"
    r"|(HF|GGML|OMP|CUDA|HIP|ROCR|VK)_\w+"
)
_LOGGED_ERROR = re.compile(r"[\d.]+ E (.*)")


class ModelDown(Exception):
    """An embedded model could not be started."""


class LocalModel:
    """One embedded model. `keep` runs the child, and after a death runs another on the same port."""

    def __init__(self, source: str, window: int, kernel: Kernel, log: Log) -> None:
        self.name = PurePath(source).stem
        self.serving: asyncio.Future[llama.Serving | str] = asyncio.Future()
        """How the first start went."""
        self._order = llama.Order(source, secrets.token_hex(24), 0, window)
        self._program = _SCRIPTED if source.endswith(".py") else llama.__name__
        self._kernel = kernel
        self._log = log.bind(comp="local", model=self.name)
        log.redactor.learn(Redactor([("local-key", self._order.key)]))

    async def stand_in_for(self, endpoint: EndpointSettings, shared: ModelSettings) -> EndpointSettings:
        """Waits for the model to load. Raises `ModelDown`."""
        if isinstance(serving := await asyncio.shield(self.serving), str):
            raise ModelDown(f"cannot start the model {self._order.source}: {serving}")
        tool_calls, parallel_calls = "both" if serving.takes_tools else "text", "reads"
        if self._program == _SCRIPTED:  # It needs none of a small model's help.
            tool_calls, parallel_calls = "native", "all"
        return endpoint.model_copy(
            update={
                "url": Secret(f"http://127.0.0.1:{serving.port}/v1"),
                "model": endpoint.model or self.name,
                "dialect": endpoint.dialect or "openai",
                "token": Secret(self._order.key),
                "headers": {**endpoint.headers, "Authorization": Secret(f"Bearer {self._order.key}")},
                "context_window": serving.window,
                "tool_calls": endpoint.tool_calls or shared.tool_calls or tool_calls,
                "parallel_calls": endpoint.parallel_calls or shared.parallel_calls or parallel_calls,
            }
        )

    async def keep(self) -> None:
        restart_policy = RestartPolicy()
        while True:
            began, reason = time.monotonic(), await self._live()
            if not self.serving.done():
                return self.serving.set_result(reason)
            delay = restart_policy.died(time.monotonic() - began)
            self._log.warn("local.restart", error=reason, delay_ms=round(delay * 1000))
            await asyncio.sleep(delay)

    async def _live(self) -> str:
        """Returns why the child ended."""
        tail: deque[str] = deque(maxlen=50)
        env = {name: value for name, value in os.environ.items() if _INHERITED.fullmatch(name)}
        env |= {"PYTHONPATH": os.pathsep.join(filter(None, sys.path)), "HF_HUB_DISABLE_TELEMETRY": "1"}
        try:
            child = self._kernel.spawn(Program([sys.executable, "-P", "-m", self._program], env), patience=0.1, grace=2)
            async with relay_stderr(child, self._log, "local.stderr", tail):
                self._log.info("local.load", pid=child.pid)
                error = await self._hear(child)
                await child.exited.wait()
        except SpawnError as failure:
            return str(failure)
        first_errors = [found[1] for line in tail if (found := _LOGGED_ERROR.fullmatch(line))][:2]
        return "; ".join(
            [error or f"{'its script' if self._program == _SCRIPTED else 'llama.cpp'} {child.fate}", *first_errors]
        )

    async def _hear(self, child: Child) -> str | None:
        began, shown = time.monotonic(), -1
        child.write(msgspec.json.encode(self._order) + b"\n")
        async for line in lines(child.stdout, 2**20):
            match msgspec.json.decode(line, type=llama.Report) if isinstance(line, bytes) else None:
                case llama.Downloaded(done, total) if (percent := 100 * done // total) != shown:
                    shown = percent
                    self._log.info("local.download", bytes=done, total=total)
                case llama.Serving() as serving:
                    self._take(serving, round((time.monotonic() - began) * 1000))
                case llama.Failed(error):
                    return error
        return None

    def _take(self, serving: llama.Serving, duration_ms: int) -> None:
        self._order = msgspec.structs.replace(self._order, port=serving.port)
        self._log.info("local.ready", port=serving.port, context_window=serving.window, duration_ms=duration_ms)
        if not self.serving.done():
            self.serving.set_result(serving)


class LocalModels:
    """The instance's embedded models."""

    def __init__(self, kernel: Kernel, owner: asyncio.TaskGroup, log: Log) -> None:
        self._kernel = kernel
        self._owner = owner
        self._log = log
        self._models: dict[tuple[str, int], LocalModel] | None = None
        self._keepers: list[asyncio.Task[None]] = []

    def start(self, settings: Settings) -> None:
        """Raises `ConfigError` if other models are running: memory may not hold both, and calls are in flight."""
        models = settings.intelligence.named().values()
        wanted = {key for model in models for each in model.endpoints if (key := _key(each, model))}
        if self._models is None:
            self._models = {key: LocalModel(*key, self._kernel, self._log) for key in sorted(wanted)}
            self._keepers = [self._owner.create_task(each.keep()) for each in self._models.values()]
        elif wanted != self._models.keys():
            raise ConfigError("a change to a local: or scripted: model, or to its context_window, needs a restart.")

    async def resolve(self, settings: Settings) -> Settings:
        """The settings, with a URL in place of each model once it has loaded. Raises `ModelDown`."""
        if not self._models:
            return settings
        named = {name: await self._served(model) for name, model in settings.intelligence.named().items()}
        intelligence = named.pop(DEFAULT).model_copy(update={"models": named})
        return settings.model_copy(update={"intelligence": intelligence, "limits": limits_for(settings)})

    async def _served(self, model: ModelSettings) -> ModelSettings:
        assert self._models is not None
        endpoints = [
            await self._models[key].stand_in_for(each, model) if (key := _key(each, model)) else each
            for each in model.endpoints
        ]
        return model.model_copy(update={"endpoints": tuple(endpoints)})

    def close(self) -> None:
        for keeper in self._keepers:
            keeper.cancel()


def limits_for(settings: Settings) -> LimitsSettings:
    """llama.cpp answers one call at a time. So a crowd of runs waits for slots, where no deadline is counted."""
    firsts = (model.endpoints[0] for model in settings.intelligence.named().values() if model.endpoints)
    if "max_runs" in settings.limits.model_fields_set or not any(each.url.value.startswith(LOCAL) for each in firsts):
        return settings.limits
    return settings.limits.model_copy(update={"max_runs": _DEFAULT_MAX_RUNS})


def _key(endpoint: EndpointSettings, model: ModelSettings) -> tuple[str, int] | None:
    window = endpoint.context_window or model.context_window or DEFAULT_WINDOW
    url = endpoint.url.value
    return (url.partition(":")[2], window) if url.startswith(PREFIXES) else None
