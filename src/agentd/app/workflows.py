"""What the loader does for workflows: reading those kept in files, and resolving their secrets."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from agentd.app.rust.translation import translate_workflows
from agentd.base.effects import SecretRef
from agentd.base.errors import ConfigError
from agentd.base.redaction import Redactor, first_marker
from agentd.base.values import Json
from agentd.config.credentials import is_credential
from agentd.config.document import read_document
from agentd.config.fields import resolve_path
from agentd.config.files import track
from agentd.config.origin import Table, Text, plain
from agentd.config.secrets import Vault
from agentd.config.validation import Location, problem_at
from agentd.workflow.definition import Workflow
from agentd.workflow.templates import Template

_SUFFIXES = ".yaml", ".yml", ".json"
_TEMPLATED_PART = re.compile(r"[^&?/@=]*\{\{.*?\}\}[^&?/@]*")


def include_workflows(raw: Table, problems: list[str]) -> None:
    """Replaces each `{name, file}` and `{dir, glob}` by the definitions that it stands for, all in our own words."""
    if (listed := raw.get("workflows")) is not None:
        _include(raw, listed, problems)
    problems += translate_workflows(raw)


def _include(raw: Table, listed: Json, problems: list[str]) -> None:
    raw["workflows"] = definitions = []
    if isinstance(listed, Table) and (name := _key_of_a_definition(listed)):
        problems.append(listed.origin.problem(f"workflows: must be a list. Write `- name: {name}` for `{name}:`."))
        return
    for item in listed if isinstance(listed, list) else [listed]:
        if not isinstance(item, Table) or not item.keys() & {"file", "dir"}:
            definitions.append(item)
            continue
        try:
            definitions += [_read(path, item) for path in _paths(item)]
        except ConfigError as error:
            problems += error.problems
        except (ValueError, NotImplementedError) as error:
            problems.append(item.origin.problem(f"workflows: {error}"))


def _key_of_a_definition(table: Table) -> str | None:
    """For those who list workflows as they do steps, in a map by name."""
    named = (key for key, value in table.items() if isinstance(value, Table) and "steps" in value)
    return None if table.keys() & {"name", "steps"} else next(named, None)


def _paths(item: Table) -> list[Path]:
    if not (item.keys() <= {"name", "file"} or item.keys() <= {"dir", "glob"}):
        raise ValueError("an entry is a definition, {name, file} or {dir, glob}, and not a mixture.")
    if "file" in item:
        return [resolve_path(item["file"])]
    track(folder := resolve_path(item["dir"]))
    found = folder.glob(str(item["glob"])) if "glob" in item else (p for p in folder.glob("*") if p.suffix in _SUFFIXES)
    if not (paths := sorted(path for path in found if path.is_file() and not path.name.startswith("."))):
        raise ValueError(f"{folder} holds no {item.get('glob') or 'YAML or JSON file'}.")
    return paths


def _read(path: Path, item: Table) -> Table:
    definition = read_document(path)
    if "name" in item:
        definition.put("name", item["name"], item.origins["name"])
    elif "name" not in definition:
        definition.put("name", path.stem, definition.origin)
    return definition


def resolve_secrets(workflows: Sequence[Workflow], raw: Json, vault: Vault, problems: list[str]) -> dict[str, str]:
    values: dict[str, str] = {}
    for number, workflow in enumerate(workflows):
        for place, step in workflow.walk():
            for field, template in step.sealed():
                from agentd.workflow.steps.network import Webhook  # Few workflows come here.

                try:
                    _resolve(field[-1], template, vault, values)
                    if isinstance(step, Webhook) and step.auth:
                        step.auth.check_secret(values)
                except (ValueError, ConfigError) as error:
                    problems.append(problem_at(raw, ("workflows", number, *place, *field), str(error)))
    return values


def spelt_secrets(raw: Table, redactor: Redactor) -> Iterator[str]:
    """A problem for each secret whose value is written where steps would read it, and each run record it."""
    for keys in ("workflows",), ("vars",), ("agent", "verify"):
        mark = redactor.with_markers if keys == ("vars",) else redactor.definition_with_markers
        if (value := plain(raw.get_path(keys))) != (marked := mark(value)):
            for place, text in _altered(value, marked, keys):
                marker = first_marker(text, redactor.markers) or ""
                name = marker.removeprefix("[redacted:").removesuffix("]")
                advice = "Take it out, or if the secret is an ordinary word, change the secret."
                yield problem_at(raw, place, f"holds the value of the secret {name}, which would be redacted. {advice}")


def _altered(value: Json, marked: Json, place: Location) -> Iterator[tuple[Location, Json]]:
    if isinstance(value, dict):
        for (key, item), (marked_key, marked_item) in zip(value.items(), marked.items(), strict=False):
            yield from _altered(key, marked_key, (*place, key))
            yield from _altered(item, marked_item, (*place, key))
    elif isinstance(value, list):
        for number, (item, marked_item) in enumerate(zip(value, marked, strict=True)):
            yield from _altered(item, marked_item, (*place, number))
    elif value != marked:
        yield place, marked


def _resolve(name: str, template: Template, vault: Vault, values: dict[str, str]) -> None:
    # A definition is recorded with each run, so even a flag may not put a literal secret in one.
    origin = template.origin._replace(literal_secrets=False)
    if name == "url" and not template.source.startswith("CEL:"):
        vault.named(name, Text(_TEMPLATED_PART.sub("", template.source), origin))
    elif is_credential(name) and not template.holes:
        vault.named(name, Text(template.source, origin))
    for hole in template.holes:
        if isinstance(hole, SecretRef):
            value = vault.expand(Text(hole.reference, template.origin))
            if values.setdefault(hole.reference, value) != value:
                raise ValueError(f"{hole.reference} names another file elsewhere. Give one of them a fuller path.")
