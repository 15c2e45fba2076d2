"""Imports the MCP SDK's client without the work that a client has no use for, which is most of a plain import.

The SDK's code is unchanged, and whatever is put off here still happens at its first use. This rests on how the SDK and
pydantic are laid out, so `tests/tools/test_private_apis.py` holds each assumption.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any

from pydantic import BaseModel, TypeAdapter

_SERVER_PARTS = "_extensions", "context", "extension", "mcpserver", "runner", "session", "stdio"
_SERVER_MODULES = "mcp.server", *(f"mcp.server.{part}" for part in _SERVER_PARTS)
"""What the client imports in case it is given a server in its own process. They bring Starlette and uvicorn."""


@cache
def import_client() -> None:
    with _models_deferred():
        try:
            with _server_deferred():
                import_module("mcp")
        except (ImportError, TypeError):  # A later patch release needs more of its server than a stand-in gives.
            for name in [name for name in sys.modules if name.partition(".")[0] == "mcp"]:
                del sys.modules[name]
        import_module("agentd.tools.opening")


@contextmanager
def _models_deferred() -> Iterator[None]:
    """Each of the SDK's hundreds of models and adapters is built only at its first use.

    Pydantic has no public way to defer every adapter, so this patches the private `TypeAdapter._defer_build`. Should
    pydantic drop that, start-up is only slower.
    """
    as_configured, rebuild = getattr(TypeAdapter, "_defer_build", False), vars(BaseModel)["model_rebuild"]

    def rebuild_on_use(model: type[BaseModel], /, **options: object) -> object:
        """The SDK asks for some of its largest models ahead of time. Only a first use passes options."""
        return rebuild.__func__(model, **options) if options else None

    BaseModel.model_config["defer_build"] = TypeAdapter._defer_build = True  # type: ignore[assignment, method-assign]
    BaseModel.model_rebuild = classmethod(rebuild_on_use)  # type: ignore[assignment, method-assign]
    try:
        yield
    finally:
        del BaseModel.model_config["defer_build"]
        TypeAdapter._defer_build = as_configured  # type: ignore[assignment, method-assign]
        BaseModel.model_rebuild = rebuild  # type: ignore[method-assign]


@contextmanager
def _server_deferred() -> Iterator[None]:
    """Within it, what is imported from the SDK's server is `_Deferred`. After it, an import gives the real thing."""
    names = () if "mcp" in sys.modules else _SERVER_MODULES
    sys.modules.update({name: _DeferredModule(name) for name in names})
    try:
        yield
    finally:
        for name in names:
            del sys.modules[name]


class _DeferredModule(ModuleType):
    def __getattr__(self, name: str) -> "_Deferred":
        if name.startswith("__"):
            raise AttributeError(name)
        return _Deferred(self.__name__, name)


class _Deferred:
    """Stands for a class or a function, whose module it imports when it is called."""

    def __init__(self, module: str, name: str) -> None:
        self._module = module
        self._name = name

    def __call__(self, *arguments: object, **options: object) -> object:
        return self._real()(*arguments, **options)

    def __instancecheck__(self, value: object) -> bool:
        """A class that has not been imported has no instances."""
        return self._module in sys.modules and isinstance(value, self._real())

    def _real(self) -> Any:
        return getattr(import_module(self._module), self._name)
