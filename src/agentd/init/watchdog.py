"""Petting a hardware watchdog. It runs in the supervisor, so that a supervisor which hangs or dies stops petting."""

import asyncio
import fcntl
import math
import os
import stat
import struct

from agentd.base.errors import ConfigError
from agentd.init import settings
from agentd.init.events import Events
from agentd.runtime.observe.vitals import Vitals

_WDIOC_SETTIMEOUT = 0xC0045706
_PET, _MAGIC_CLOSE = b".", b"V"


class Watchdog:
    """A hardware watchdog, which is petted for as long as the supervisor is well."""

    def __init__(self, wanted: settings.Watchdog, events: Events) -> None:
        self._wanted = wanted
        self._events = events
        self._device: int | None = None

    async def pet(self, vitals: Vitals) -> None:
        """A `Companion`. Cancelling it leaves the device armed."""
        try:
            device, timeout = self._arm()
            self._events.emit("info", "watchdog.armed", device=str(self._wanted.device), timeout_ms=timeout * 1000)
            told = None
            while True:
                if (reason := await self._objection(vitals, timeout / 4)) is None:
                    os.write(device, _PET)
                if reason and reason != told:
                    self._events.emit("error", "watchdog.withheld", reason=reason)
                elif told and not reason:
                    self._events.emit("info", "watchdog.resumed")
                told = reason
                await asyncio.sleep(timeout / 4)
        except OSError as error:
            raise ConfigError(f"init.watchdog: cannot use {self._wanted.device}: {error.strerror}.") from None

    def disarm(self) -> None:
        if self._device is not None:
            os.write(self._device, _MAGIC_CLOSE)
            os.close(self._device)
            self._events.emit("info", "watchdog.disarmed")

    def _arm(self) -> tuple[int, int]:
        """The device, and the timeout that it chose."""
        self._device = device = os.open(self._wanted.device, os.O_WRONLY | os.O_NONBLOCK | os.O_APPEND)
        timeout = math.ceil(self._wanted.timeout)
        if stat.S_ISCHR(os.fstat(device).st_mode):
            (timeout,) = struct.unpack("i", fcntl.ioctl(device, _WDIOC_SETTIMEOUT, struct.pack("i", timeout)))
        return device, timeout

    async def _objection(self, vitals: Vitals, patience: float) -> str | None:
        if not await vitals.is_live(patience):
            return "the supervisor's loop is stuck"
        if require := self._wanted.require:
            for status in vitals.latest(require.workflow, require.last):
                if status != "completed":
                    return f"a run of {require.workflow} ended as {status}"
        return None
