"""The program that serves a `scripted:` model, so that a project runs before it has a key.

The user's file sets `script` to what `ScriptedModel` takes. A daemon has many tasks, so each plays a list from its top.
"""

import runpy
import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from agentd.runtime.effects.llama import Order, Reporter, Serving, attend
from agentd.testing.script import Raw, Request, Turn
from agentd.testing.server import ScriptedModel

_WRONG_KEY = Raw({"error": {"message": "the key is wrong"}}, status=401)


@contextmanager
def _serving(order: Order, _: Reporter) -> Iterator[Serving]:
    script = _read(order.source)

    def answer(request: Request) -> Turn:
        model.requests.clear()  # No test will read them, and a daemon's would grow without end.
        key = request.headers.get("authorization", "").removeprefix("Bearer ")
        return script if secrets.compare_digest(key.encode(), order.key.encode()) else _WRONG_KEY

    with ScriptedModel(answer, port=order.port) as model:
        yield Serving(int(model.url.removesuffix("/v1").rpartition(":")[2]), order.window, takes_tools=True)


def _read(path: str) -> Callable[[Request], Turn]:
    script: Callable[[Request], Turn] | Sequence[Turn] | None = runpy.run_path(path).get("script")
    if callable(script):
        return script
    if not (isinstance(script, list) and script):
        raise ValueError("it must set `script` to a list of turns, or to a function that decides each.")
    return lambda request: script[min(_replies_so_far(request), len(script) - 1)]


def _replies_so_far(request: Request) -> int:
    """Those since the latest message of the user's."""
    roles = [message.get("role") for message in reversed(request.messages)]
    return roles[: roles.index("user")].count("assistant")


if __name__ == "__main__":
    attend(_serving)
