"""The power button, which is a key of some input device."""

import fcntl
import os
import struct
from contextlib import suppress
from pathlib import Path

_INPUT_EVENT = struct.Struct("llHHi")
_POWER_KEY_DOWN = 1, 116, 1  # EV_KEY, KEY_POWER, pressed.


class PowerButton:
    """Has the kernel send SIGIO when any of the devices that exist now has input."""

    def __init__(self) -> None:
        self.devices: list[int] = []
        for path in Path("/dev/input").glob("event*"):
            with suppress(OSError):
                device = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
                fcntl.fcntl(device, fcntl.F_SETOWN, os.getpid())
                fcntl.fcntl(device, fcntl.F_SETFL, os.O_NONBLOCK | os.O_ASYNC)
                self.devices.append(device)

    def was_pressed(self) -> bool:
        pressed = False
        for device in self.devices:
            with suppress(OSError):  # It has no more, or was unplugged.
                while data := os.read(device, 64 * _INPUT_EVENT.size):
                    pressed |= any(event[2:] == _POWER_KEY_DOWN for event in _INPUT_EVENT.iter_unpack(data))
        return pressed
