"""Between a program's own types and JSON. Pydantic is imported only once there is such a type."""

import json
import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from agentd.app.library.results import Result
from agentd.base.errors import ConfigError
from agentd.base.status import EXIT_CODES
from agentd.base.values import Json

FilePath = str | os.PathLike[str]


def paths_of(given: FilePath | Sequence[FilePath]) -> list[str]:
    return [os.fspath(each) for each in ([given] if isinstance(given, str | os.PathLike) else given)]


def plain(value: object) -> Json:
    """A value as JSON data. It may hold models, dataclasses, dates and paths. Raises `TypeError`."""
    return json.loads(json.dumps(value, default=_converted))


def _converted(value: object) -> Json:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    from pydantic_core import PydanticSerializationError, to_jsonable_python

    try:
        return to_jsonable_python(value)
    except PydanticSerializationError:
        raise TypeError(f"a {type(value).__name__} cannot be sent as JSON") from None


class OutputType:
    """The type that a run's output is to have: anything that pydantic can validate."""

    def __init__(self, declared: Any) -> None:
        """Raises `ConfigError`."""
        from pydantic import PydanticUserError, TypeAdapter

        try:
            self._adapter: TypeAdapter[Any] = TypeAdapter(declared)
            self.schema = self._adapter.json_schema()
        except PydanticUserError as error:
            cause = error.message.partition(". Set `")[0].rstrip(".")
            raise ConfigError(f"output_type: {declared!r} cannot become a JSON Schema: {cause}.") from None

    def applied_to(self, result: Result[Any]) -> Result[Any]:
        """The result with an output of this type, or with none. A run whose output does not fit is `unverified`."""
        from pydantic import ValidationError

        from agentd.serve.signature import problems_of

        try:
            return replace(result, output=self._adapter.validate_json(json.dumps(result.output)))
        except ValidationError as error:
            if result.status != "completed":
                return replace(result, output=None)
            why = f"its output does not fit output_type ({problems_of(error)}): {json.dumps(result.output):.2000}"
            return replace(result, status="unverified", output=None, error=why, exit_code=EXIT_CODES["unverified"])
