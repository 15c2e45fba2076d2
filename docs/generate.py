"""Rewrites what follows the `<!-- generated -->` line of each reference page, from the declarations."""

import inspect
from pathlib import Path

from agentd.app.rust import control_tools, spellings, workflow_spellings
from agentd.app.rust.flags import REFUSED_FLAGS, THEIR_FLAGS
from agentd.app.schema import settings_schema
from agentd.app.short_flags import SHORT_FLAGS
from agentd.config.paths import variable_for
from agentd.config.reference import table
from agentd.workflow.step import Step, all_kinds
from agentd.workflow.steps.models import AgentStep, ModelStep
from agentd.workflow.steps.starts import Start

MARK = "<!-- generated -->\n"
SECTIONS = {
    "starts": "Starts",
    "flow": "Flow",
    "models": "Models",
    "data": "Data",
    "chunks": "Data",
    "calls": "Calls",
    "bodies": "Bodies",
    "waits": "Waits",
    "memory": "Memory and artifacts",
    "artifacts": "Memory and artifacts",
    "instance": "Other runs",
    "network": "Webhooks and other agents",
    "notify": "Messages",
}
SECTION_BASES = {Start: "Every start takes:", ModelStep: "Every step that calls a model takes:"}
"""The classes whose fields are listed once, at the top of their section, after these words."""
REPEATED_KEYS = "intelligence.models.*.", "intelligence.endpoints[].auth.", "intelligence.endpoints[].pricing."
"""The keys under these are those of the same name under `intelligence`."""


def fields(schema: dict, definitions: dict, keys: set[str]) -> str:
    kept = {name: field for name, field in schema["properties"].items() if name in keys}
    return table(schema | {"properties": kept}, definitions) if kept else ""


def settings_page() -> str:
    schema = settings_schema()
    definitions = schema["$defs"] | {"Workflow": {"x-type": "workflow"}}
    flags = "\n".join(f"| `{flag}` | `{variable_for(flag)}` | `{short.path}` |" for flag, short in SHORT_FLAGS.items())
    rows = table(schema, definitions).splitlines()
    parts = [
        "## Short flags",
        f"| Flag | Variable | Key |\n|---|---|---|\n{flags}",
        "## Keys",
        "A named model, an endpoint's `auth` and its `pricing` take the same keys as under `intelligence`.",
        "\n".join(row for row in rows if not row.removeprefix("| `").startswith(REPEATED_KEYS)),
    ]
    return "\n" + "\n\n".join(parts) + "\n"


def steps_page() -> str:
    definitions = settings_schema()["$defs"] | {"Graph": {"x-type": "`{steps}`"}, "Step": {"x-type": "step"}}
    parts = [
        "## A definition",
        table(definitions["Definition"], definitions),
        "## Every step",
        fields(definitions["Noop"], definitions, Step.model_fields.keys() | {"kind"}),
    ]
    names: dict[type[Step], list[str]] = {}
    for name, kind in all_kinds().items():
        names.setdefault(kind, []).append(f"`{name}`")
    for kind, kind_names in names.items():
        schema = definitions[definition_name(kind, definitions)]
        if (heading := f"## {SECTIONS[kind.__module__.rpartition('.')[2]]}") not in parts:
            parts.append(heading)
            for base, lead in SECTION_BASES.items():
                if issubclass(kind, base):
                    parts += [lead, fields(schema, definitions, base.model_fields.keys() - Step.model_fields.keys())]
        parent = next(base for base in kind.__mro__[1:] if base in (AgentStep, *SECTION_BASES, Step))
        own = kind.model_fields.keys() - (parent.model_fields.keys() - inspect.get_annotations(kind).keys())
        keys = {kind.model_fields[name].alias or name for name in own}
        lead = "It takes the keys of [`agent`](#agent), and:" if parent is AgentStep else ""
        parts += [f"### {', '.join(kind_names)}", inspect.getdoc(kind), lead, fields(schema, definitions, keys)]
    return "\n" + "\n\n".join(filter(None, parts)) + "\n"


def definition_name(kind: type, definitions: dict) -> str:
    """Pydantic qualifies a name that two models share."""
    return kind.__name__ if kind.__name__ in definitions else f"{kind.__module__}.{kind.__name__}".replace(".", "__")


def two_columns(headings: str, rows) -> str:
    return "\n".join([headings, "|---|---|", *(f"| {left} | {right} |" for left, right in rows)])


def rust_page() -> str:
    settings = [(f"`{row.at}`", row.meaning) for row in (*spellings.SETTINGS, *spellings.OVER_WORKFLOWS)]
    places = {"a workflow": workflow_spellings.WORKFLOW, "any step": workflow_spellings.EVERY_STEP}
    places |= {f"`{kind}`": rows for kind, rows in workflow_spellings.STEPS.items()}
    fields = [(f"`{row.at}` of {place}", row.meaning) for place, rows in places.items() for row in rows]
    tools: dict[str, list[str]] = {}
    for theirs, ours in control_tools.NAMES.items():
        tools.setdefault(ours, []).append(f"`{theirs}`")
    flags = [(f"`{flag}`", f"Sets `{path}`.") for flag, path in THEIR_FLAGS.items()]
    flags += [(f"`{flag}`", f"Refused. {instead}") for flag, instead in REFUSED_FLAGS.items()]
    parts = [
        "### Settings",
        "A key that is not listed is [one of ours](settings.md).",
        two_columns("| Key | Here |", settings),
        "### Workflows",
        "A kind or a field that is not listed is [one of ours](steps.md).",
        two_columns("| Field | Here |", fields),
        "### Control tools",
        "A family, such as `memory`, stands for all its names. `finish`, `sleep` and `ask_human` are the same.",
        two_columns("| There | Here |", ((", ".join(theirs), f"`{ours}`") for ours, theirs in tools.items())),
        "### Flags",
        "[Our short flags](settings.md#short-flags) are its too, as are `--instruction-file`, `--prompt-file`, "
        "`--workflow`, `--a2a-peer`, `--budget-exit-code`, `--capabilities`, `--workflow-schema` and `-V`. A dash may "
        "stand for a dot or an underscore in a key's flag, and a boolean flag takes no value. The rest are:",
        two_columns("| Flag | Here |", flags),
    ]
    return "\n" + "\n\n".join(parts) + "\n"


def pages() -> dict[Path, str]:
    generated = {"settings.md": settings_page(), "steps.md": steps_page(), "compatibility.md": rust_page()}
    paths = {Path(__file__).with_name(name): text for name, text in generated.items()}
    return {path: path.read_text(encoding="utf-8").partition(MARK)[0] + MARK + text for path, text in paths.items()}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
