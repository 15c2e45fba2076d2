"""The parser of one `SKILL.md`. It is as lenient as other agents are, since many in use are not valid YAML."""

import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from agentd.base.errors import ConfigError
from agentd.base.patterns import lazy_pattern
from agentd.base.text import clip
from agentd.base.values import Json
from agentd.config.files import read_file, track
from agentd.config.origin import Origin
from agentd.config.warnings import warn

LARGEST_FILE = 2**20
NAME = r"\w[\w-]{0,63}"
_LONGEST_DESCRIPTION = 4096
_KEYS_READ = {"name", "description", "when_to_use", "disable-model-invocation"}
_OPENING = lazy_pattern(r"\s*+---[ \t]*\n")
_CLOSING = lazy_pattern(r"^---[ \t]*$", re.MULTILINE)
_KEY = lazy_pattern(r"""^["']?([\w-]++)["']?[^\S\n]*:(?!//)""", re.MULTILINE)


@dataclass(frozen=True)
class Skill:
    """One Agent Skill: its name, what it is for, its instructions, and the folder of its files."""

    name: str
    description: str
    body: str
    folder: Path
    is_for_people: bool
    """Only a person may choose it, by naming it."""


def read_text(path: Path) -> str:
    track(path)
    if not path.is_file():
        raise ConfigError(f"{path}: is not a file, or is a link to nothing.")
    if path.stat().st_size > LARGEST_FILE:
        raise ConfigError(f"{path}: is over the limit of 1 MiB.")
    return read_file(path)


def read_skill(path: Path) -> Skill:
    """Parses a `SKILL.md`. Raises `ConfigError`."""
    about, body = _split(read_text(path), path)
    for key in ("disallowed-tools", "hooks"):
        if about.get(key):
            warn(f"{path}: {key} has no effect here. Restrict tools with agent.tools, or ask for approval.")
    is_for_people = str(about.get("disable-model-invocation")).lower() not in ("none", "false", "no", "off", "0")
    return Skill(_name(about, path), _description(about, body, path), body, path.parent.resolve(), is_for_people)


def _split(text: str, path: Path) -> tuple[dict[str, Json], str]:
    """The front matter, which is optional, and the body."""
    if not (opening := _OPENING.match(text)):
        return {}, text.strip()
    if not (closing := _CLOSING.search(text, opening.end())):
        raise ConfigError(f"{path}: its front matter needs a --- line at its end.")
    front_matter = text[opening.end() : closing.start()]
    if "\x1b" in front_matter:  # They would hide a key, which would pass for more of the value above it.
        raise ConfigError(f"{path}: its front matter holds a terminal's colour codes. Remove them.")
    return _front_matter(front_matter), text[closing.end() :].strip()


def _front_matter(text: str) -> dict[str, Json]:
    """Parses front matter. If it is not YAML, as in `description: Plans: picks dates`, a value is all after its key."""
    from agentd.config.parsing import parse_document

    with suppress(ConfigError):
        about = parse_document(text, Origin())
        if isinstance(about, dict) and isinstance(about.get("description"), str | None):
            return about
    pieces = _KEY.split(text)
    values: dict[str, Json] = dict(zip(pieces[1::2], pieces[2::2], strict=True))
    for key in values.keys() & _KEYS_READ:
        with suppress(ConfigError):
            parsed = parse_document(f"value: {values[key]}", Origin())["value"]
            if not isinstance(parsed, list | dict):
                values[key] = parsed
    return values


def _name(about: dict[str, Json], path: Path) -> str:
    """The skill's name, which must be able to follow an `@`. For a title like `Release notes`, the folder's is used."""
    given, folder = str(about.get("name") or "").strip(), path.absolute().parent.name
    for name in (given, re.sub(r"[^\w-]+", "-", folder).strip("-")[:64]):
        if re.fullmatch(NAME, name):
            return name
    raise ConfigError(f"{path}: needs a name of up to 64 letters, digits, _ and -.")


def _description(about: dict[str, Json], body: str, path: Path) -> str:
    summary = str(about.get("description") or "").strip() or _first_paragraph(body)
    if not summary:
        raise ConfigError(f"{path}: needs a description, or some text.")
    description = " ".join(f"{summary} {about.get('when_to_use') or ''}".split())
    if len(description) > _LONGEST_DESCRIPTION:
        warn(f"{path}: the model sees only the first {_LONGEST_DESCRIPTION:,} characters of its description.")
    return clip(description, _LONGEST_DESCRIPTION)


def _first_paragraph(body: str) -> str:
    """The first paragraph that is not a heading, or else the first heading."""
    prose = "\n".join("" if line.startswith("#") else line.strip() for line in body.splitlines()).strip()
    return prose.partition("\n\n")[0] or body.partition("\n")[0].lstrip("# ")
