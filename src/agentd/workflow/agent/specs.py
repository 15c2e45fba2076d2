"""Describing a control tool to a model."""

from agentd.base.messages import ToolSpec
from agentd.base.values import Json

TEXT = {"type": "string"}


def spec(name: str, description: str, required: dict[str, Json], optional: Json = None) -> ToolSpec:
    schema = {"type": "object", "properties": required | (optional or {}), "required": list(required)}
    return ToolSpec(name, description, schema)
