"""Agent Skills: folders that each hold a `SKILL.md`. The model is told what each is for, and reads it on demand."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

from agentd.base.errors import ConfigError, suggest
from agentd.base.text import clip
from agentd.base.values import Json
from agentd.config.fields import Section, parsed, resolve_path, setting
from agentd.config.files import read_file, track
from agentd.config.origin import Origin
from agentd.runtime.access import Denied

MOST_SKILLS = 500
LARGEST_FILE = 2**20
_LONGEST_DESCRIPTION = 1024
_FRONT_MATTER = re.compile(r"(\s*?---[ \t]*\n.*?\n)---[ \t]*(?:\n|\Z)(.*)", re.DOTALL)
_NAME = r"\w[\w-]{0,63}"


@dataclass(frozen=True)
class Skill:
    description: str
    body: str
    folder: Path


@dataclass(frozen=True)
class SkillSet:
    by_name: dict[str, Skill] = field(default_factory=dict)

    @property
    def descriptions(self) -> dict[str, str]:
        return {name: skill.description for name, skill in self.by_name.items()}

    def read(self, name: str, file: str | None) -> str:
        """Raises `Denied`, with words for the model. No path or link leads out of the skill's folder."""
        if (skill := self.by_name.get(name)) is None:
            raise Denied(f"No skill is named {name!r}. {suggest(name, self.by_name)}")
        if not file:
            return skill.body
        try:
            path = (skill.folder / file).resolve()
            parts = path.relative_to(skill.folder).parts
            if any(part.startswith(".") for part in parts) or not path.is_file():
                raise ValueError
        except (ValueError, OSError, RuntimeError):
            raise Denied(f"The skill {name} has no file {clip(file, 100)!r}.") from None
        try:
            return _read(path)
        except ConfigError as error:
            raise Denied(str(error).replace(f"{skill.folder}/", "")) from None

    def named_in(self, text: str) -> str:
        """The instructions of each skill that a message names as `@skill`, to be put after it."""
        names = dict.fromkeys(re.findall(rf"(?<![\w@])@({_NAME})", text))
        return "".join(f"\n\nThe skill {name}:\n{self.by_name[name].body}" for name in names if name in self.by_name)


def _read(path: Path) -> str:
    if path.stat().st_size > LARGEST_FILE:
        raise ConfigError(f"{path}: is over the limit of 1 MiB.")
    return read_file(path)


def _skill(path: Path) -> tuple[str, Skill]:
    from agentd.config.parsing import parse_document

    if not (match := _FRONT_MATTER.fullmatch(_read(path))):
        raise ConfigError(f"{path}: must start with a name and a description, between two --- lines.")
    about = parse_document(match[1], Origin(str(path), 1))
    about = about if isinstance(about, dict) else {}
    name, description = about.get("name") or path.parent.name, about.get("description")
    if not (isinstance(description, str) and 0 < len(description.strip()) <= _LONGEST_DESCRIPTION):
        raise ConfigError(f"{path}: needs a description of up to {_LONGEST_DESCRIPTION:,} characters.")
    if not re.fullmatch(_NAME, str(name)):
        raise ConfigError(f"{path}: {name!r} is not a name. Use up to 64 letters, digits, _ and -.")
    return str(name), Skill(" ".join(description.split()), match[2].strip(), path.parent.resolve())


def _skills_in(value: Json, _: object) -> SkillSet:
    track(folder := resolve_path(value))
    paths = sorted(path for path in folder.glob("[!.]*/*") if path.name.lower() == "skill.md" and path.is_file())
    if not 0 < len(paths) <= MOST_SKILLS:
        raise ValueError(f"{folder} must hold 1 to {MOST_SKILLS} folders that each have a SKILL.md.")
    skills: dict[str, Skill] = {}
    for name, skill in map(_skill, paths):
        if skills.setdefault(name, skill) is not skill:
            raise ValueError(f"{skills[name].folder} and {skill.folder} are both named {name!r}.")
    return SkillSet(skills)


class Skills(Section):
    dir: Annotated[SkillSet, *parsed(_skills_in, "path", "string")] | None = setting(
        None, "A folder of skills, each a folder with a `SKILL.md`."
    )
