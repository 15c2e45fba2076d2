"""A step's `cache`: looking its output up before it runs, and keeping it afterwards."""

import hashlib
from functools import partial

from pydantic import BaseModel

from agentd.base.effects import LARGEST_CACHED, ReadCache, WriteCache
from agentd.base.events import Noted
from agentd.base.values import Json, digest_of
from agentd.workflow.cel import Expression
from agentd.workflow.computing import Heavy, apart, on_the_spot, read_by, reads_much
from agentd.workflow.context import Context, StepCached
from agentd.workflow.step import Cache, Step, check_output
from agentd.workflow.templates import Scope, Template

KEY, LOOKUP, KEEP, TOO_LARGE = "#key", "#lookup", "#keep", "#too_large"
"""The names of what a cache adds below its step."""


async def look_up(cx: Context, step: Step, cache: Cache, scope: Scope) -> str:
    """Raises `StepCached` on a hit. Otherwise returns the entry under which to keep the output."""
    cx.begin(step.kind)
    config = cx.run.config
    place = [name for name in cx.step_key.split("/") if not name.isdecimal()]  # The items of a loop share a cache.
    key = await _digest_of_key(cx, cache.key, {**scope, "vars": cx.node.vars})
    settings = config.vars, config.policy, config.verify, config.grant
    # No template can see a run's attachments, so no key could hold them.
    files = [hashlib.sha256(each.data.encode()).hexdigest() for each in cx.run.started.attachments]
    entry = digest_of([cx.run.defined.workflow["name"], place, _as_written(step), settings, key, files])
    if hit := await cx.inline(ReadCache(entry), LOOKUP):
        raise StepCached(hit["output"])
    return entry


async def keep(cx: Context, entry: str, cache: Cache, output: Json) -> None:
    """Puts the output in the cache, or notes that it is too large for that."""
    if (size := check_output(output)) <= LARGEST_CACHED:
        await cx.inline(WriteCache(entry, output, cache.ttl), KEEP)
    elif cx.is_new(TOO_LARGE):
        cx.record(Noted(cx.child(TOO_LARGE).node.key, size))


async def _digest_of_key(cx: Context, key: Template, scope: Scope) -> Json:
    work = partial(_rendered_digest, key)
    try:
        return on_the_spot(cx, KEY, lambda: work(scope), lambda: reads_much(key.holes, scope))
    except Heavy:
        return await apart(cx, KEY, work, read_by(key.holes, scope))


def _rendered_digest(key: Template, scope: Scope) -> str:
    return digest_of(key.render(scope))


def _as_written(value: object) -> Json:
    """A step or one of its fields, as plain data."""
    match value:
        case Template() | Expression():
            return value.source
        case BaseModel():
            return {name: _as_written(getattr(value, name)) for name in value.model_fields_set - {"description"}}
        case dict():
            return {str(name): _as_written(each) for name, each in value.items()}
        case list() | tuple():
            return list(map(_as_written, value))
    return str(value)
