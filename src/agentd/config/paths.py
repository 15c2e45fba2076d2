"""Every setting of a model, each of which is also a flag and a variable."""

from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from types import UnionType
from typing import Annotated, NamedTuple, Union, get_args, get_origin

from agentd.base.errors import ConfigError
from agentd.base.text import well_formed
from agentd.base.values import Json, parse_json
from agentd.config.fields import Section
from agentd.config.origin import Origin, Text, origin_of, sourced

_PREFIX = "AGENTD_"


class Setting(NamedTuple):
    """A setting that is not a section. Its `shape` is `bool`, `tuple`, `dict` or anything else."""

    keys: tuple[str, ...]
    shape: object

    @property
    def dotted(self) -> str:
        return ".".join(self.keys)

    @property
    def variable(self) -> str:
        return _PREFIX + "_".join(self.keys).upper()

    def read(self, text: str, origin: Origin) -> Json:
        """The value of a flag or variable. A list or map is JSON."""
        if well_formed(text) != text:
            raise ConfigError(origin.problem("is not UTF-8 text."))
        start = text.lstrip()[:2]
        if self.shape not in (tuple, dict) or not start.startswith(("[", "{")) or start == "{{":
            return Text(text, origin)
        try:
            value = parse_json(text)
        except ValueError as error:
            raise ConfigError(origin.problem(f"is not valid JSON: {error}.")) from None
        return sourced(value, origin)


def settings_of(model: type[Section], prefix: tuple[str, ...] = ()) -> Iterator[Setting]:
    for name, field in model.model_fields.items():
        shape = _shape(field.annotation)
        if isinstance(shape, type) and issubclass(shape, Section):
            yield from settings_of(shape, (*prefix, name))
        else:
            yield Setting((*prefix, name), shape)


def _shape(annotation: object) -> object:
    if get_origin(annotation) in (Annotated, Union, UnionType):
        return _shape(get_args(annotation)[0])
    return get_origin(annotation) or annotation


def misspelt_variables(environ: Mapping[str, str], known: Mapping[str, Setting]) -> Iterator[tuple[str, str]]:
    """Variables that nearly name a setting, each with its problem.

    Other names with our prefix are left alone: Kubernetes, for one, sets `AGENTD_PORT` and its kin.
    """
    for name, value in environ.items():
        if name.startswith(_PREFIX) and name not in known:
            for near in get_close_matches(name, known, n=1, cutoff=0.9):
                yield name, origin_of(value).problem(f"{name} is not a setting. Did you mean {near}?")
