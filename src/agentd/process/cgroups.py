"""A cgroup v2 leaf for each child, so that the kernel bounds it with all its descendants, and kills it alone."""

import os
import re
from contextlib import suppress
from pathlib import Path

_OWN_LEAF = "supervisor"


class Leaves:
    """Raises `OSError` if leaves with these limits cannot be made under `parent`, by default our own cgroup."""

    def __init__(self, parent: Path | None, memory_max: int | None, pids_max: int | None) -> None:
        self.parent = parent or own_cgroup()
        wanted = {"memory": memory_max, "pids": pids_max}
        self._limits = {f"{controller}.max": limit for controller, limit in wanted.items() if limit is not None}
        self._spent: list[Path] = []
        if parent is None and self.parent.name == _OWN_LEAF:  # An earlier supervisor moved our parent here.
            self.parent = self.parent.parent
        if (self.parent.parent / "cgroup.controllers").exists():
            self.parent.mkdir(exist_ok=True)
        if not (self.parent / "cgroup.controllers").exists():
            raise self._refusal("it is not a cgroup v2")
        offered = (self.parent / "cgroup.controllers").read_text().split()
        needed = [name.partition(".")[0] for name in self._limits]
        if missing := [controller for controller in needed if controller not in offered]:
            raise self._refusal(f"it has no {' or '.join(missing)} controller")
        if needed:
            self._step_aside()
            (self.parent / "cgroup.subtree_control").write_text(" ".join(f"+{each}" for each in needed))
        self._remove_stale()
        self.remove(self.make(0))

    def make(self, child: int) -> Path:
        (leaf := self.parent / f"agentd-{os.getpid()}-{child}").mkdir(exist_ok=True)
        for name, limit in self._limits.items():
            (leaf / name).write_text(str(limit))
        if "memory.max" in self._limits:
            for name, value in (("memory.oom.group", "1"), ("memory.swap.max", "0")):
                with suppress(FileNotFoundError, PermissionError):  # A kernel may have no swap.
                    (leaf / name).write_text(value)
        return leaf

    def remove(self, leaf: Path) -> None:
        """Kills what is left in it. One that is not yet empty is removed with a later one."""
        with suppress(OSError):
            (leaf / "cgroup.kill").write_text("1")
        self._spent.append(leaf)
        self.sweep()

    def sweep(self) -> None:
        for leaf in self._spent:
            with suppress(OSError):
                leaf.rmdir()
        self._spent = [leaf for leaf in self._spent if leaf.exists()]

    def _refusal(self, reason: str) -> OSError:
        return OSError(0, reason, str(self.parent))

    def _step_aside(self) -> None:
        """Except at the root, a cgroup that limits its children may hold no process of its own."""
        members = (self.parent / "cgroup.procs").read_text().split()
        ours = {str(os.getpid()), *(["1"] if os.getppid() == 1 else [])}
        if not members or not (self.parent / "cgroup.type").exists():
            return
        if not ours.issuperset(members):
            raise self._refusal("other processes are in it. Give agentd a cgroup of its own, as Delegate=yes does")
        (self.parent / _OWN_LEAF).mkdir(exist_ok=True)
        for pid in members:
            (self.parent / _OWN_LEAF / "cgroup.procs").write_text(pid)

    def _remove_stale(self) -> None:
        """In a container each start may have the same pid, and a reused leaf would keep its old limits and kills."""
        for leaf in self.parent.iterdir():
            owner = re.fullmatch(r"agentd-([0-9]+)-[0-9]+", leaf.name)
            if owner and (int(owner[1]) == os.getpid() or not Path("/proc", owner[1]).exists()):
                with suppress(OSError):
                    leaf.rmdir()


def ran_out_of_memory(leaf: Path) -> bool:
    with suppress(OSError):
        return bool(re.search(r"^oom_kill [1-9]", (leaf / "memory.events").read_text(), re.MULTILINE))
    return False


def own_cgroup(proc: Path = Path("/proc/self")) -> Path:
    """Raises `OSError` if there is no cgroup v2."""
    cgroups, mounts = (os.fsdecode((proc / name).read_bytes()) for name in ("cgroup", "mountinfo"))
    member = re.search(r"^0::(.*)$", cgroups, re.MULTILINE)
    mount = re.search(r"^\S+ \S+ \S+ (\S+) (\S+) .* - cgroup2 ", mounts, re.MULTILINE)
    if not (member and mount and Path(member[1]).is_relative_to(mount[1])):
        raise OSError(0, "no cgroup v2 is mounted")
    return mount[2] / Path(member[1]).relative_to(mount[1])


def memory_share(cgroup: Path) -> float:
    """How much of the tightest memory limit at or above a cgroup is in use. File cache that can be dropped is not."""
    shares = [0.0]
    for each in (cgroup, *cgroup.parents):
        with suppress(OSError, ValueError, ZeroDivisionError):
            limit = int((each / "memory.max").read_text())
            stat = dict(line.split() for line in (each / "memory.stat").read_text().splitlines())
            cache = int(stat.get("inactive_file", 0)) + int(stat.get("active_file", 0))
            shares.append((int((each / "memory.current").read_text()) - cache) / limit)
    return max(shares)
