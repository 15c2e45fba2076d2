"""An operator's use of an instance's memory: the commands behind `agentd memory`. Each raises `Denied`."""

from agentd.base.effects import UseMemory
from agentd.runtime.access import Denied, Principal
from agentd.runtime.control import ops
from agentd.runtime.instance import Instance


async def keys(instance: Instance, prefix: str) -> list[str]:
    found: list[str] = (await instance.use_memory(UseMemory("list", prefix))).value
    return found


async def recall(instance: Instance, key: str) -> ops.Remembered:
    found = (await instance.use_memory(UseMemory("get", key))).value
    if not found["found"]:
        raise Denied(f"memory has no key {key!r}")
    return ops.Remembered(key, found["value"])


async def remember(instance: Instance, command: ops.SetMemory, who: Principal) -> ops.Remembered:
    key, value = instance.runs.redactor.with_markers((command.key, command.value))
    await instance.use_memory(UseMemory("set", key, value, command.ttl, who.provenance))
    return ops.Remembered(key, value)


async def forget(instance: Instance, key: str) -> ops.Remembered:
    forgotten = await recall(instance, key)
    await instance.use_memory(UseMemory("delete", key))
    return forgotten
