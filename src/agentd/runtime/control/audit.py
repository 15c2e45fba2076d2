"""The trail of who commanded what. What a command carried is not here, but in the run that it reached."""

from typing import Any

import msgspec

from agentd.base.text import clip
from agentd.base.times import timestamp
from agentd.runtime.access import Principal
from agentd.runtime.control.ops import AuditEntry, Command
from agentd.runtime.instance import Instance
from agentd.runtime.runs import audit_trail

_SHOWN = 20


def record(instance: Instance, command: Command[Any], who: Principal) -> None:
    named = {name: clip(value, 200) for name in ("id", "run", "name", "key") if (value := getattr(command, name, ""))}
    entry = instance.log.redactor.with_markers({"op": command.op, "by": str(who), **named})
    audit_trail.add_entry(instance.runs, entry)
    instance.log.info("command", **entry)


async def latest(instance: Instance) -> list[AuditEntry]:
    entries = [await instance.journal.get(key) for key in await instance.journal.names(audit_trail.PREFIX, _SHOWN)]
    return [msgspec.convert(each | {"at": timestamp(each["at"])}, AuditEntry) for each in entries if each]
