"""The `sandbox` of a server's program, as a user writes it."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator

from agentd.config.fields import FilePath, Many, Section, setting
from agentd.process.sandbox.policy import NONE, Sandbox, check_network


def _network(network: tuple[str, ...]) -> tuple[str, ...]:
    check_network(network)
    return tuple(map(str, network)) or (NONE,)


class SandboxSettings(Section):
    """What a program, and all that it starts, may reach beyond the system's folders."""

    read: Many[FilePath] = setting([], "Files and folders that it may read, and run programs from.")
    write: Many[FilePath] = setting([], "Files and folders that it may also change.")
    network: Annotated[Many[str], AfterValidator(_network)] = setting(
        NONE, "`none`, `any`, or hosts such as `example.com`, `*.example.com` and `localhost:5432`."
    )

    def policy(self) -> Sandbox:
        return Sandbox(_texts(self.read), _texts(self.write), self.network)


class LoadedSandbox(SandboxSettings):
    """A sandbox with the paths that the rest of the settings make it protect. Loading puts one in each one's place."""

    hidden: tuple[Path, ...]
    read_only: tuple[Path, ...]

    def policy(self) -> Sandbox:
        return super().policy()._replace(hidden=_texts(self.hidden), read_only=_texts(self.read_only))


def _texts(paths: tuple[Path, ...]) -> list[str]:
    return [str(path.absolute()) for path in paths]
