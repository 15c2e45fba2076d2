"""The JSON Schema of the settings, with every kind of step."""

from pydantic.json_schema import models_json_schema

from agentd.app.settings import Settings
from agentd.base.values import Json
from agentd.config.fields import Section
from agentd.workflow.step import all_kinds

_INCLUDES = [
    {
        "type": "object",
        "required": [needed],
        "additionalProperties": False,
        "properties": {needed: {"type": "string"}, other: {"type": "string"}},
    }
    for needed, other in (("file", "name"), ("dir", "glob"))
]


def workflow_schema() -> Json:
    """For a file that holds one definition, whose name may come from the file's."""
    definitions = settings_schema()["$defs"]
    return definitions["Definition"] | {"required": ["steps"], "$defs": definitions}


def settings_schema() -> Json:
    kinds = all_kinds()
    models: list[type[Section]] = [Settings, *dict.fromkeys(kinds.values())]
    references, schema = models_json_schema([(model, "validation") for model in models])
    definitions = schema["$defs"]
    definitions["Step"] = {
        "type": "object",
        "x-type": "step",
        "required": ["kind"],
        "properties": {"kind": {"enum": list(kinds)}},
        "allOf": [
            {"if": {"properties": {"kind": {"const": name}}}, "then": references[kind, "validation"]}
            for name, kind in kinds.items()
        ],
    }
    for name in ("Workflow", "Graph"):
        definitions[name]["properties"]["steps"]["additionalProperties"] = {"$ref": "#/$defs/Step"}
    definitions["Definition"] = definitions["Workflow"]
    definitions["Workflow"] = {"anyOf": [{"$ref": "#/$defs/Definition"}, *_INCLUDES]}
    return definitions.pop(references[Settings, "validation"]["$ref"].rpartition("/")[2]) | {"$defs": definitions}
