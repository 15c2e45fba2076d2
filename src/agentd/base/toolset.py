"""The tools of a server that agentd itself provides, declared without the MCP SDK."""

import inspect
from collections.abc import Awaitable, Callable, Mapping
from typing import Literal, NamedTuple, TypeVar

import msgspec

from agentd.base.errors import suggest
from agentd.base.text import clip
from agentd.base.values import Json

A = TypeVar("A", bound="Arguments")


class Arguments(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What a tool takes. A subclass's docstring is the tool's description."""


class Answer(NamedTuple):
    """What a tool gives its caller."""

    value: dict[str, Json]
    is_error: bool = False


class Tool(NamedTuple):
    """A tool: its name, the class of its arguments, and the function that answers a call."""

    name: str
    takes: type[Arguments]
    effect: Literal["read_only", "destructive"]
    call: Callable[[dict[str, Json]], Awaitable[Answer]]
    is_open_world: bool = False

    @property
    def description(self) -> str:
        return inspect.cleandoc(self.takes.__doc__ or "")

    @property
    def input_schema(self) -> dict[str, Json]:
        """It has no references and no unions with null, since many models' providers take neither."""
        schema = msgspec.json.schema_components([self.takes])[1][self.takes.__name__]
        properties = {name: _flattened(each) for name, each in schema["properties"].items()}
        return {
            "type": "object",
            "properties": properties,
            "required": schema["required"],
            "additionalProperties": False,
        }


def read_arguments(given: Mapping[str, Json], takes: type[A]) -> A:
    """Raises `ValueError`. A null counts as left out."""
    names = takes.__struct_encode_fields__
    if (unknown := next((name for name in given if name not in names), None)) is not None:
        raise ValueError(f"There is no argument named {clip(unknown, 100)!r}. {suggest(unknown, names)}")
    try:
        return msgspec.convert({name: value for name, value in given.items() if value is not None}, takes)
    except msgspec.ValidationError as error:
        raise ValueError(f"{clip(str(error).replace('$.', ''), 300)}. See the tool's input schema.") from None


def _flattened(schema: dict[str, Json]) -> dict[str, Json]:
    flat = {key: value for key, value in schema.items() if key != "anyOf" and value not in (None, [], ())}
    flat |= next((each for each in schema.get("anyOf", ()) if each != {"type": "null"}), {})
    return flat | ({"type": "string"} if "enum" in flat else {})
