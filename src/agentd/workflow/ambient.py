"""`env` and `memory`: what a template reads from outside its run's data.

Each is fetched only for a step that names it, and is recorded, so that a resume sees the same.
"""

import re
from collections.abc import Collection, Iterable, Iterator
from urllib.parse import quote

from agentd.base.effects import SecretRef, UseMemory
from agentd.base.errors import suggest
from agentd.base.values import Json
from agentd.workflow.cel import Expression
from agentd.workflow.context import Context
from agentd.workflow.node import AFRESH
from agentd.workflow.templates import Scope, Template

AMBIENT = frozenset({"env", "memory"})
ALIASES = "#aliases"
"""In a scope, the names that steps around it chose with `as`. They hide these two."""
_ENV = "ts", "attempt", "step", "run", "idempotency_key", "instruction"

Read = tuple[str, str | None]
"""`env` or `memory`, and the field or key that is read of it. `None` stands for all."""


def reads_of(values: Iterable[Template | Expression]) -> frozenset[Read]:
    return frozenset(read for value in values for read in _reads(value))


def _reads(value: Template | Expression) -> Iterator[Read]:
    for hole in value.holes if isinstance(value, Template) else [value]:
        for name, *rest in () if isinstance(hole, SecretRef) else hole.paths:
            if name in AMBIENT and name not in value.extra and not _is_bound_in(hole, str(name)):
                yield str(name), str(rest[0]) if rest else None


def _is_bound_in(hole: object, name: str) -> bool:
    """As `env` is in `stages.map(env, env.name)`."""
    macro = rf"\.\s*(?:map|filter|all|exists|exists_one)\s*\(\s*{name}\s*,"
    return isinstance(hole, Expression) and re.search(macro, hole.source) is not None


def ambient_problems(value: Template | Expression, aliases: Collection[str]) -> Iterator[str]:
    for name, field in sorted(reads_of([value]), key=str):
        if name == "memory" and field is None and name not in aliases:
            yield 'reads all of memory. Name a key, as in memory.KEY or memory["a/b"], or use a memory.get step.'
        elif name == "env" and field not in (None, *_ENV) and name not in aliases:
            yield f"env has no {field!r}, and holds none of the process's variables. {suggest(str(field), _ENV)}"


async def with_ambient(cx: Context, reads: frozenset[Read], scope: Scope, occasion: str = "") -> Scope:
    """The scope, with what is read. A step that reads more than once names each `occasion`."""
    wanted = [(name, field) for name, field in reads if name not in scope.get(ALIASES, ())]
    if not wanted:
        return scope
    found: dict[str, Json] = {name: {} for name, _ in wanted}
    for key in sorted(key for name, key in wanted if name == "memory" and key is not None):
        item = await cx.inline(UseMemory("get", key), f"{AFRESH}{occasion}+memory.{quote(key, safe='')}")
        if item["found"]:
            found["memory"][key] = item["value"]
    if "env" in found:
        found["env"] = _env(cx)
        if ("env", "ts") in reads or ("env", None) in reads:
            found["env"]["ts"] = milliseconds(cx, f"{occasion}+ts")
    return {**scope, **found}


def milliseconds(cx: Context, name: str) -> int:
    """The time, as it was when the step first came here."""
    return cx.remember_reading(AFRESH + name, lambda: int(cx.now * 1000))


def _env(cx: Context) -> dict[str, Json]:
    name = cx.node.name
    return {
        "attempt": int(name[1:]) + cx.node.retries if name.startswith("#") else 1,
        "step": cx.step_key,
        "run": cx.run.id,
        "idempotency_key": cx.idempotency_key,
        "instruction": cx.run.config.policy,
    }
