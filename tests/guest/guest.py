"""Building an initramfs and booting it in QEMU, with the scripts that users run."""

import json
import shutil
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.command import eventually

ROOT = Path(__file__).parents[2]
KERNEL = ROOT / ".guest/kernel"
PATIENCE = 900
"""Emulation is some thirty times slower than the machine."""


def needs(*programs):
    for program in programs:
        if not shutil.which(program):
            pytest.skip(f"needs {program}")
    if not KERNEL.exists():
        pytest.skip("needs an unpacked kernel: run `make kernel`")


def build(config, output):
    needs("cpio")
    command = [sys.executable, ROOT / "deploy/initramfs.py", config, output, "--kernel", KERNEL]
    return subprocess.run(command, capture_output=True, text=True)


class Guest:
    """One boot. QEMU exits 0 even after a panic, so only the console says what happened."""

    def __init__(self, initramfs, *options):
        pipe, command = subprocess.PIPE, [ROOT / "deploy/boot.sh", KERNEL, initramfs, *options]
        self._qemu = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT, bufsize=0)
        self._lines, self._events = [], []
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self._qemu:
            self._qemu.kill()
            self._reader.join()

    @property
    def console(self):
        return "".join(self._lines)

    def events(self, name, **fields):
        return [event for event in self._events[:] if {"event": name, **fields}.items() <= event.items()]

    def wait_for(self, name, **fields):
        eventually(lambda: self.events(name, **fields) or not self._reader.is_alive(), PATIENCE)
        assert self.events(name, **fields), f"no {name} {fields}"

    def press_power_button(self):
        self._qemu.stdin.write(b"\x01csystem_powerdown\n\x01c")

    def finish(self):
        self._qemu.wait(PATIENCE)
        self._reader.join()

    def _read(self):
        for data in self._qemu.stdout:
            line = data.decode(errors="replace")
            print(line.rstrip())  # For pytest to show, if the test fails.
            self._lines.append(line)
            with suppress(ValueError):
                self._events.append(json.loads(line[line.index('{"ts"') :]))
