"""An operator's use of an instance's memory: the commands behind `agentd memory`. Each raises `Denied`."""

import msgspec

from agentd.base.effects import UseMemory
from agentd.runtime.access import Denied, Principal
from agentd.runtime.control import ops
from agentd.runtime.instance import Instance
from agentd.runtime.runs.memory import Hit


async def keys(instance: Instance, prefix: str) -> list[str]:
    found: list[str] = (await instance.use_memory(UseMemory("list", prefix))).value
    return found


async def search(instance: Instance, command: ops.SearchMemory) -> list[Hit]:
    found = await instance.use_memory(UseMemory("search", command.prefix, query=command.query, limit=command.limit))
    return msgspec.convert(found.value, list[Hit])


async def recall(instance: Instance, key: str) -> ops.Remembered:
    if (entry := await instance.memory.find(key, instance.runs.now)) is None:
        raise Denied(f"memory has no key {key!r}")
    return ops.Remembered(key, entry.value, entry.source, entry.taint)


async def remember(instance: Instance, command: ops.SetMemory, who: Principal) -> ops.Remembered:
    key, value = instance.runs.redactor.with_markers((command.key, command.value))
    await instance.use_memory(UseMemory("set", key, value, command.ttl, who.provenance), str(who))
    return ops.Remembered(key, value, str(who), taint="")


async def forget(instance: Instance, key: str) -> ops.Remembered:
    forgotten = await recall(instance, key)
    await instance.use_memory(UseMemory("delete", key))
    return forgotten
