"""Writes a new project from one of the folders in `templates/`.

A file there whose name ends in `.in` has blanks such as `@NAME@`, or is not agentd's own code.
"""

import random
import re
import secrets
from collections.abc import Iterator
from contextlib import suppress
from importlib import resources
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import NamedTuple

import msgspec

from agentd.base.errors import ConfigError
from agentd.base.serving import bind
from agentd.process.sandbox.policy import NONE, Sandbox
from agentd.process.sandbox.support import why_unenforceable


class Template(NamedTuple):
    """What a template makes, and the commands to try first, each with what it does."""

    description: str
    steps: dict[str, str]


_START = {"agentd start": "Start it in the background"}
_WATCH = {"agentd logs": "See what it has done", "agentd stop": ""}
TEMPLATES = {
    "job": Template("A task that runs once, and ends", {"agentd run summarise": "Run it"}),
    "nightly": Template(
        "A daemon that works on a schedule", _START | {"agentd run check": "Run it now, and not at night"} | _WATCH
    ),
    "webhook": Template(
        "A daemon that answers each delivery",
        _START
        | {
            "agentd run reply --input text=Hello": "Try it by hand",
            """. ./.env; curl -H "Authorization: Bearer $WEBHOOK_TOKEN" -d text=Hello \\\n"""
            "      http://127.0.0.1:@PORT@/hooks/message": "",
        }
        | _WATCH,
    ),
    "inbox": Template(
        "A daemon that wakes when a message arrives",
        _START
        | {"agentd run answer": "Answer what is already waiting", "echo Hello > inbox/second.txt": "Wake it"}
        | _WATCH,
    ),
    "chat": Template(
        "An agent to talk to",
        {"agentd tui": "Talk to it. Or agentd ui, in a browser.", "agentd run notes": "Show its notes"}
        | {"agentd start": "Keep it up, at http://127.0.0.1:@PORT@/ui/"},
    ),
    "coding": Template("A job that fixes code until its tests pass", {"agentd run fix": "Fix the code in project/"}),
}

_SCHEMA_FILE = "agentd.schema.json"
_PORTS = range(8421, 9000)
_MODEL = """\
intelligence:
  # A script stands in for the model, so that this runs with no key. The variables in .env replace it.
  endpoints: scripted:script.py
"""
_LIMITS = """\
limits:
  run: { steps: 30, tokens: 200000, deadline: 15m }

store:
  file: { path: .agentd }"""
_ENV = """\
# Secrets and local settings. Subcommands read .env, and a bare `agentd -c agentd.yaml` needs --env .env.
# To use a real model, fill these in and take out each #. `agentd doctor` then tries them.
#AGENTD_INTELLIGENCE=https://api.openai.com/v1
#AGENTD_MODEL=
#AGENTD_INTELLIGENCE_TOKEN=
"""
_WITH_SANDBOX = {
    "APPROVE": "  # The sandbox holds its edits, so they need no approval. `approve: destructive` asks you first.",
    "SANDBOX": "      # The tests run whatever the model wrote, so they get no other folder of yours, and no network.\n"
    "      sandbox: { read: [tools.py], write: [project], network: none }",
}
_WITHOUT_SANDBOX = {
    "APPROVE": "  # The tests run whatever the model wrote, with all your rights. So read each edit with care.\n"
    "  approve: [code.write_file]",
    "SANDBOX": "      # This machine cannot enforce it. With Linux 6.12 or later, use it in place of `approve`.\n"
    "      # sandbox: { read: [tools.py], write: [project], network: none }",
}


class Project(msgspec.Struct):
    """A project that was just written, and the commands to try in its folder."""

    name: str
    template: str
    folder: str
    files: list[str]
    steps: dict[str, str]


def write_project(folder: Path, template: str) -> Project:
    """The folder must be new, or have none of the project's files. Raises `ConfigError`."""
    name = re.sub(r"[^\w.-]+", "-", folder.resolve().name).strip("-.")[:64] or template
    blanks = {"NAME": msgspec.json.encode(name).decode(), "PORT": str(_free_port()), "MODEL": _MODEL, "LIMITS": _LIMITS}
    blanks |= _WITHOUT_SANDBOX if why_unenforceable(Sandbox([], [], (NONE,))) else _WITH_SANDBOX

    def filled(text: str) -> str:
        return re.sub(r"@([A-Z]+)@", lambda blank: blanks[blank[1]], text)

    own = _files_in(resources.files(__package__) / "templates" / template)
    files = {path.removesuffix(".in"): filled(text) for path, text in own}
    files |= _common_files(files["agentd.yaml"])
    _write(folder, files)
    steps = {filled(command): filled(purpose) for command, purpose in TEMPLATES[template].steps.items()}
    return Project(name, template, str(folder), sorted(files), {"agentd doctor": "Check all that it needs"} | steps)


def _files_in(folder: Traversable, prefix: str = "") -> Iterator[tuple[str, str]]:
    for each in folder.iterdir():
        if each.is_file():
            yield prefix + each.name, each.read_text(encoding="utf-8")
        elif each.name != "__pycache__":
            yield from _files_in(each, f"{prefix}{each.name}/")


def _common_files(config: str) -> dict[str, str]:
    """A secret that the config needs is made up here, and is only in `.env`."""
    from agentd.app.schema import settings_schema

    needed = re.findall(r"^[^#\n]*\{\{secret:(\w+)\}\}", config, re.MULTILINE)
    return {
        "agentd.yaml": f"# yaml-language-server: $schema={_SCHEMA_FILE}\n{config}",
        _SCHEMA_FILE: msgspec.json.encode(settings_schema()).decode() + "\n",
        ".env.example": _ENV + "".join(f"{name}=\n" for name in needed),
        ".env": _ENV + "".join(f"{name}={secrets.token_hex(24)}\n" for name in needed),
        ".gitignore": ".env\n.agentd/\n__pycache__/\n",
    }


def _write(folder: Path, files: dict[str, str]) -> None:
    try:
        if taken := [name for name in sorted(files) if (folder / name).is_symlink() or (folder / name).exists()]:
            raise ConfigError(f"{folder} already has {', '.join(taken)}. Choose a new folder.")
        for name, text in files.items():
            (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
            path.touch(0o600 if name == ".env" else 0o666, exist_ok=False)
            path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise ConfigError(f"{error.filename}: cannot be written: {error.strerror}.") from None


def _free_port() -> int:
    """Not the first one, which a project that has not been started yet may have been given."""
    for port in random.sample(_PORTS, len(_PORTS)):
        with suppress(OSError), bind("127.0.0.1", port):
            return port
    return _PORTS[0]
