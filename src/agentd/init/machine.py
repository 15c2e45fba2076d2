"""`--init`: a machine's life, from the first mount to `reboot(2)`. Whatever goes wrong, it gets to the end."""

import json
import os
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from agentd.init import linux, modules
from agentd.init.button import PowerButton
from agentd.init.events import Events
from agentd.init.reaper import Reaper, as_shell_code
from agentd.process.restart_policy import RestartPolicy

Plan = dict[str, Any]
"""The `init` settings as JSON, with any `run_id` that was given. Or only `problems`."""

MIN_UPTIME = 30
_GRACE = 5.0
_FAILED, _INVALID_CONFIG = 1, 2
_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_KERNEL_FILE_SYSTEMS = (
    ("proc", "/proc", "nosuid,nodev,noexec"),
    ("sysfs", "/sys", "nosuid,nodev,noexec"),
    ("devtmpfs", "/dev", "nosuid"),
    ("cgroup2", "/sys/fs/cgroup", "nosuid,nodev,noexec"),
)


class Unbootable(Exception):
    """The machine is not as its settings ask, so no supervisor may start. Each argument is a problem."""


class Machine:
    """Boots a machine, keeps a supervisor running on it, and shuts it down.

    `read_plan` and `supervise` take the command's arguments. They are called in forks, and may import anything.
    """

    def __init__(
        self, reaper: Reaper, read_plan: Callable[[list[str]], Plan], supervise: Callable[[list[str]], int]
    ) -> None:
        self._reaper = reaper
        self._read_plan = read_plan
        self._supervise = supervise
        self._events = Events(f"{time.time_ns() // 1000:x}{os.urandom(3).hex()}")
        self._began = time.monotonic()
        self._min_uptime: float = MIN_UPTIME
        self._mounted: list[str] = []

    def live(self, arguments: list[str]) -> int:
        """Returns the exit code only if it may not reboot, as in most containers."""
        code = _FAILED
        with self._surviving("go on"):
            try:
                plan = self._boot(arguments)
                code = self._keep_supervisor(["--under-init", json.dumps(plan), *arguments])
            except Unbootable as error:
                code = _INVALID_CONFIG
                for problem in error.args:
                    self._events.emit("error", "init.error", error=problem)
        with self._surviving("wait"):
            code = self._hold(code)
        self._shut_down(code)
        return code

    def _boot(self, arguments: list[str]) -> Plan | None:
        self._events.emit("info", "init.start")
        os.environ.setdefault("PATH", f"{sys.executable.rpartition('/')[0]}:{_PATH}")
        os.environ.setdefault("HOME", "/")
        for kind, target, options in _KERNEL_FILE_SYSTEMS:
            if not linux.is_mounted(target):
                with self._surviving(f"mount {target}"):
                    linux.mount(kind, target, kind, options)
        with self._surviving("raise loopback"):
            linux.raise_loopback()
        with suppress(OSError):  # Only a whole machine has those keys.
            linux.reboot(linux.CTRL_ALT_DEL_AS_SIGINT)
        try:
            if plan := self._ask_for_plan(arguments):
                self._follow(plan)
        finally:
            button = PowerButton()  # After the modules, which may bring its driver.
            self._reaper.button_was_pressed = button.was_pressed
        self._events.emit("info", "init.ready", input_devices=len(button.devices))
        return plan

    def _ask_for_plan(self, arguments: list[str]) -> Plan | None:
        """`None` if it was told to stop meanwhile."""
        with open(os.memfd_create("plan"), "w+") as answer:  # noqa: PTH123

            def tell() -> int:
                print(json.dumps(self._read_plan(arguments)), file=answer, flush=True)
                return 0

            code = self._reaper.run(tell)
            if self._reaper.is_stopping:
                return None
            if code:
                raise Unbootable(f"cannot read the settings: their reader exited {as_shell_code(code)}")
            answer.seek(0)
            plan: Plan = json.load(answer)
        if "problems" in plan:
            raise Unbootable(*plan["problems"])
        return plan

    def _follow(self, plan: Plan) -> None:
        self._events.run_id = plan["run_id"] = plan["run_id"] or self._events.run_id
        self._min_uptime = plan["min_uptime"]
        for module in plan["modules"]:
            with _needing(f"load the module {module}"):
                modules.load(module)
        for each in plan["mounts"]:
            with _needing(f"mount {each['source']} on {each['target']}"):
                linux.mount(each["source"], each["target"], each["type"], each["options"])
            self._mounted.append(each["target"])
        if plan["hostname"]:
            with _needing("set the hostname"):
                linux.set_hostname(plan["hostname"])

    def _keep_supervisor(self, arguments: list[str]) -> int:
        restart_policy = RestartPolicy()
        while not self._reaper.is_stopping:
            began = time.monotonic()
            code = self._reaper.run(lambda: self._supervise(arguments))
            if code >= 0:
                return code
            if self._reaper.is_stopping:
                break
            delay, cause = restart_policy.died(time.monotonic() - began), signal.strsignal(-code)
            if restart_policy.tripped:
                self._events.emit("error", "init.gave_up", signal=-code, error=cause, deaths=restart_policy.deaths)
                return as_shell_code(code)
            self._events.emit("warn", "init.restart", signal=-code, error=cause, delay_ms=round(delay * 1000))
            arguments[:] = [each for each in arguments if each != "--fresh"]
            self._reaper.pause(delay)
        return 0

    def _hold(self, code: int) -> int:
        """Keeps a machine that fails at once out of a hot loop. Told to stop meanwhile, it powers off."""
        left = self._began + self._min_uptime - time.monotonic()
        if code == 0 or left <= 0 or self._reaper.is_stopping:
            return code
        self._events.emit("warn", "init.hold", code=code, delay_ms=round(left * 1000))
        self._reaper.pause(left)
        return 0 if self._reaper.is_stopping else code

    def _shut_down(self, code: int) -> None:
        with self._surviving("stop what is left"):
            self._reaper.stop_everything(_GRACE)
        os.sync()
        for target in reversed(self._mounted):
            with self._surviving(f"unmount {target}"):
                linux.unmount(target)
        action, command = ("restart", linux.RESTART) if code else ("power_off", linux.POWER_OFF)
        self._events.emit("error" if code else "info", "init.exit", code=code, action=action)
        with self._surviving("call reboot(2)"):
            linux.reboot(command)

    @contextmanager
    def _surviving(self, what: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._events.emit("error", "init.error", error=_cannot(what, error))


@contextmanager
def _needing(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise Unbootable(_cannot(what, error)) from None


def _cannot(what: str, error: Exception) -> str:
    return f"cannot {what}: {getattr(error, 'strerror', None) or repr(error)}"
