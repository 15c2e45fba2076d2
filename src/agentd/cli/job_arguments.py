"""The flags that give a job its inputs, its attachments and the shape of its answer."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import click

from agentd.app.settings import Settings
from agentd.base.attachments import LARGEST_TOTAL, STDIN, as_file, attachment_at, attachment_of
from agentd.base.errors import ConfigError, suggest
from agentd.base.messages import Attachment
from agentd.base.text import clip, well_formed
from agentd.base.values import Json
from agentd.cli import stdin
from agentd.cli.helping import Rare
from agentd.config.document import read_document
from agentd.config.origin import plain
from agentd.runtime.runs.typed import field_schema, properties_of, read_fields, read_value
from agentd.runtime.settings.invocation import Invocation
from agentd.workflow.definition import Workflow

_STDIN_TWICE = "stdin can be read only once. Give the others as files."


def _options(kind: type[click.Option]) -> list[click.Option]:
    return [
        kind(["--input", "inputs"], multiple=True, metavar="NAME=VALUE", help="An input. @FILE and @- are read."),
        kind(["--attach"], multiple=True, metavar="FILE", help="Show the model an image, a PDF or text."),
        Rare(["--output-schema"], type=click.Path(path_type=Path), metavar="FILE", help="The answer's JSON Schema."),
        kind(["--dry-run"], is_flag=True, help="Make reads, and show each change instead."),
        kind(["--json", "as_json"], is_flag=True, help="Print status, output, usage and run id."),
    ]


OPTIONS, RARE_OPTIONS = _options(click.Option), _options(Rare)


def are_given(values: Mapping[str, Any]) -> bool:
    return bool(values["inputs"] or values["attach"] or values["output_schema"] or values["dry_run"])


def invocation_from(
    values: Mapping[str, Any], settings: Settings, workflow: str | None, read_already: Iterable[Path], warn: stdin.Warn
) -> Invocation:
    """Reads the files that the flags name, and what is piped. Raises `ConfigError`."""
    from agentd.app.invoking import shows_attachments, workflows_to_run

    workflows, given = workflows_to_run(settings, workflow), _by_name(values["inputs"])
    from_stdin = [*values["attach"]].count("-") + [*given.values()].count("@-")
    if from_stdin > 1:
        raise ConfigError(_STDIN_TWICE)
    inputs = {name: _input(name, text, workflows) for name, text in given.items()}
    attachments = [_attachment("--attach", path) for path in values["attach"]]
    if not from_stdin and shows_attachments(workflows):
        if (piped := stdin.read_piped(LARGEST_TOTAL, warn, read_already)).strip():
            attachments.append(_understood("piped data", STDIN, piped))
    elif not from_stdin and workflows and stdin.has_unread_data():
        warn("stdin was not read, since no agent step would be shown it. To make an input of it, give --input NAME=@-.")
    stdin.return_to_terminal()
    return Invocation(
        workflow=workflow,
        inputs=inputs,
        has_foreign_inputs=any(map(_names_a_file, given.values())),
        attachments=tuple(attachments),
        output_schema=values["output_schema"] and plain(read_document(values["output_schema"])),
    )


def inputs_from(pairs: Sequence[str], workflow: Workflow) -> Invocation:
    """What `--input` alone gives. Raises `ConfigError`."""
    given = _by_name(pairs)
    if [*given.values()].count("@-") > 1:
        raise ConfigError(_STDIN_TWICE)
    return Invocation(
        workflow=workflow.name,
        inputs={name: _input(name, text, [workflow]) for name, text in given.items()},
        has_foreign_inputs=any(map(_names_a_file, given.values())),
    )


def _by_name(pairs: Sequence[str]) -> dict[str, str]:
    given: dict[str, str] = {}
    for pair in pairs:
        name, equals, text = pair.partition("=")
        if well_formed(pair) != pair:
            raise ConfigError("--input: it is not UTF-8 text.")
        if not (name and equals):
            raise ConfigError(f"--input: {clip(pair, 60)!r} is not NAME=VALUE, NAME=@FILE or NAME=@-.")
        if name in given:
            raise ConfigError(f"--input: {clip(name, 60)!r} is given twice.")
        given[name] = text
    return given


def _names_a_file(text: str) -> bool:
    return text.startswith("@") and not text.startswith("@@")


def _input(name: str, text: str, workflows: Sequence[Workflow]) -> Json:
    """Text stays text, unless the workflow's schema wants something else."""
    schemas = [each.inputs.schema_ or {} for each in workflows]
    schema = next((each for each in schemas if name in properties_of(each)), None)
    if schema is None and schemas and all(map(_lists_all_its_fields, schemas)):
        known = [field for each in schemas for field in properties_of(each)]
        raise ConfigError(f"--input: no input is named {clip(name, 60)!r}. {suggest(name, known)}")
    schema = schema or next(iter(schemas), None)
    if not _names_a_file(text):
        return read_fields({name: text.removeprefix("@")}, schema)[name]
    file = _attachment(f"--input {name}", text[1:])
    return read_value(file.data, field_schema(schema, name)) if file.is_text else as_file(file)


def _lists_all_its_fields(schema: dict[str, Json]) -> bool:
    others = {"additionalProperties", "patternProperties", "allOf", "anyOf", "oneOf", "$ref"}
    return bool(properties_of(schema)) and not schema.keys() & others


def _attachment(flag: str, path: str) -> Attachment:
    if path == "-":
        return _understood(flag, STDIN, stdin.read_all(LARGEST_TOTAL))
    try:
        return attachment_at(Path(path))
    except ValueError as error:
        raise ConfigError(f"{flag}: {error}.") from None
    except OSError as error:
        raise ConfigError(f"{flag}: {clip(path, 200)} cannot be read: {error.strerror}.") from None


def _understood(flag: str, name: str, content: bytes) -> Attachment:
    try:
        return attachment_of(name, content)
    except ValueError as error:
        raise ConfigError(f"{flag}: {error}.") from None
