"""The shells above a job that share its stdin, and whether one of them is still reading it.

To the kernel, `curl URL | ./wrapper.sh` and `ls | while read name; do ...; done` look the same: a shell and its child
hold one pipe. Only the shell's script tells them apart.
"""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from agentd.base.patterns import lazy_pattern

_SHELLS = {"sh", "ash", "bash", "dash", "ksh", "mksh", "zsh", "fish", "busybox"}
_LONGEST_SCRIPT = 2**20
_COMMENT = lazy_pattern(r"^[ \t]*#.*", re.MULTILINE)
_COMMAND_FLAG = lazy_pattern(r"-[A-Za-z]*c[A-Za-z]*")
_WHILE_READ = lazy_pattern(r"\bwhile\s+read\b")
_LOOP_START, _LOOP_END = lazy_pattern(r"\b(?:while|until|for)\s"), lazy_pattern(r"\bdone\b")
_READ_COMMAND = lazy_pattern(r"(?:^|[;&|({!]|\b(?:while|until|do|if|then)|IFS=.{0,8})[ \t]{0,80}\bread\s", re.MULTILINE)


def is_stdin(path: Path) -> bool:
    with suppress(OSError):
        return os.path.samestat(path.stat(), os.fstat(0))
    return False


def may_be_reading_stdin() -> bool:
    """True also if a shell's script cannot be seen, as when it takes its commands from stdin."""
    return any(script is None or reads_in_a_loop(script) for script in map(_script_of, _shells_with_our_stdin()))


def reads_in_a_loop(script: str) -> bool:
    script = _COMMENT.sub("", script)
    starts = filter(None, map(_LOOP_START.search, _LOOP_END.split(script)[:-1]))
    return bool(_WHILE_READ.search(script)) or any(_READ_COMMAND.search(it.string, it.start()) for it in starts)


def _shells_with_our_stdin() -> Iterator[Path]:
    """Their folders in `/proc`. Programs such as `timeout` may stand between."""
    process = Path(f"/proc/{os.getppid()}")
    with suppress(OSError):
        while is_stdin(process / "fd/0"):
            if (process / "exe").readlink().name in _SHELLS:
                yield process
            process = _parent_of(process)


def _script_of(shell: Path) -> str | None:
    """It is found among the shell's open files, since the shell may have changed its folder."""
    with suppress(OSError):
        arguments = _arguments_of(shell)
        if arguments and _COMMAND_FLAG.fullmatch(arguments[0]):
            return "\n".join(arguments[1:])
        names = {Path(each).name for each in arguments}
        while _arguments_of(shell) == arguments:  # A subshell has closed the script, and its parent has not.
            for file in (shell / "fd").iterdir():
                if int(file.name) > 2 and file.is_file() and file.readlink().name in names:
                    with file.open(errors="replace") as script:
                        return script.read(_LONGEST_SCRIPT)
            shell = _parent_of(shell)
    return None


def _arguments_of(process: Path) -> list[str]:
    return os.fsdecode((process / "cmdline").read_bytes()).split("\0")[1:-1]


def _parent_of(process: Path) -> Path:
    return Path("/proc", (process / "stat").read_bytes().rpartition(b")")[2].split()[1].decode())
