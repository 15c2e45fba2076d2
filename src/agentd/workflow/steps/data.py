"""Steps that reshape data."""

import csv
import io
import re
from collections.abc import Iterator
from functools import cached_property
from typing import Annotated, Literal, Self

import msgspec
from pydantic import model_validator

from agentd.base.cpu import cpu_limit
from agentd.base.effects import SecretRef
from agentd.base.errors import ConfigError
from agentd.base.events import Assigned
from agentd.base.redaction import MARKER
from agentd.base.schemas import violations
from agentd.base.text import clip
from agentd.base.values import Json, as_text, canonical, parse_json
from agentd.config.fields import Word, parsed, required, setting, text_of
from agentd.config.origin import Origin, plain
from agentd.config.parsing import parse_document
from agentd.workflow.cel import Expression, check_unaltered
from agentd.workflow.computing import DataStep
from agentd.workflow.context import Context, StepFailed
from agentd.workflow.fields import AnyTemplate, Schema, TextTemplate, alias_problems, expression
from agentd.workflow.step import MAX_OUTPUT, check_output, step_kind
from agentd.workflow.templates import Scope, Template

MAX_ITEMS = 100_000
MAX_CPU_SECONDS = 10
"""For one step over a list."""
_PARSING_EFFORT = {"json": 4, "lines": 4, "csv": 8, "yaml": 256}
_HIDDEN_MARKER = re.compile("\ue000(redacted:[^\ue000\ue001]*+)\ue001")
_READS_TEXT = re.compile(r'"(?:pattern|patternProperties|format|enum|const|minLength|maxLength|uniqueItems)":')
"""The keywords of a schema whose verdict rests on what a string holds."""


def items_of(items: Json) -> list[Json]:
    """The value of an `over`, if it will do."""
    if not isinstance(items, list):
        raise StepFailed(f"over must be a list, and is {clip(as_text(items), 60)!r}")
    if len(items) > MAX_ITEMS:
        raise StepFailed(f"over has {len(items):,} items, and the limit is {MAX_ITEMS:,}")
    return items


@step_kind("assign", "transform")
class Assign(DataStep):
    """Writes a variable, which any later step reads as `vars.NAME`. Outputs `value`."""

    value: AnyTemplate = required("What to write.")
    writes: Word | None = setting(None, "The variable's name. By default, the step's id.")
    mode: Literal["overwrite", "append", "merge", "union"] = setting(
        "overwrite",
        "`append` adds the value to a list, and `merge` adds its keys to a map. "
        "`union` adds it, or if it is a list each of its items, to a list that lacks it.",
    )

    @cached_property
    def effort(self) -> int:
        return 0 if self.value.only_moves else 1

    @cached_property
    def reads_vars(self) -> bool:
        paths = (path for hole in self.value.holes if not isinstance(hole, SecretRef) for path in hole.paths)
        return any(path[0] == "vars" for path in paths)

    def compute(self, scope: Scope) -> Json:
        return self.value.render(scope)

    async def run(self, cx: Context, scope: Scope) -> Json:
        name = self.writes or cx.step_key.rpartition("/")[2]
        if self.reads_vars:  # No other step may write between the read and this write.
            value = self._checked_in_place_of(cx.run.vars.get(name), self.compute(scope))
        else:
            value = await super().run(cx, scope)
        old = cx.run.vars.get(name)
        if self.mode in ("append", "union") and not isinstance(old, list | None):
            raise StepFailed(f"cannot append to vars.{name}, which is not a list")
        if self.mode == "merge" and not (isinstance(old, dict | None) and isinstance(value, dict)):
            raise StepFailed(f"can merge only a map into a map, and vars.{name} or the value is not one")
        cx.record(Assigned(name, self.mode, value))
        return value

    def _checked_in_place_of(self, old: Json, value: Json) -> Json:
        """Of a list that has only grown, only the new items are walked."""
        if (
            self.output_schema is None
            and isinstance(old, list)
            and isinstance(value, list)
            and value[: len(old)] == old
        ):
            check_output(value[len(old) :], so_far=len(msgspec.json.encode(old)))
            return value
        return self.checked(value)


@step_kind("template")
class Render(DataStep):
    """Outputs text."""

    text: TextTemplate = required("The text.")

    def compute(self, scope: Scope) -> Json:
        return self.text.text(scope)


@step_kind("parse")
class Parse(DataStep):
    """Reads text as data. `csv` wants commas and one header row, and gives a map for each row under it. `lines` gives
    those that are not blank."""

    text: TextTemplate = required("The text.")
    format: Literal["json", "yaml", "csv", "lines"] = setting("json", "Its format.")

    @cached_property
    def effort(self) -> int:
        return _PARSING_EFFORT[self.format]

    def compute(self, scope: Scope) -> Json:
        text = self.text.text(scope).removeprefix("\ufeff")
        try:
            match self.format:
                case "json":
                    return parse_json(text)
                case "yaml":
                    return _yaml(text)
                case "csv":
                    return list(_rows(text))
                case "lines":
                    return [line.rstrip("\n") for line in io.StringIO(text, newline=None) if line.strip()]
        except (ValueError, ConfigError, csv.Error) as error:
            raise StepFailed(f"the text is not {self.format}: {error}") from None


def _yaml(text: str) -> Json:
    """YAML would read a secret's marker as a list, so its brackets are hidden while the text is parsed."""
    hidden, markers = MARKER.subn(lambda marker: f"\ue000{marker[0][1:-1]}\ue001", text)
    value = plain(parse_document(hidden, Origin("line", 1)))
    return parse_json(_HIDDEN_MARKER.sub(r"[\1]", as_text([value])))[0] if markers else value


def _rows(text: str) -> Iterator[dict[str, str]]:
    csv.field_size_limit(MAX_OUTPUT)
    reader = csv.reader(io.StringIO(text, newline=""), strict=True, skipinitialspace=True)
    rows = (row for row in reader if any(map(str.strip, row)))
    header = [name.strip() for name in next(rows, [])]
    if len(header) == 1 and any(separator in header[0] for separator in ";\t"):
        raise ValueError("its columns are not separated by commas")
    if "" in header:
        raise ValueError(
            f"line {reader.line_num} must name every column, and column {header.index('') + 1} has no name"
        )
    if len(set(header)) < len(header):
        raise ValueError("its header names a column twice")
    for row in rows:
        if len(row) != len(header):
            raise ValueError(f"line {reader.line_num} has {len(row)} fields, and the header has {len(header)}")
        yield dict(zip(header, row, strict=True))


@step_kind("validate")
class Validate(DataStep):
    """Outputs `value` if it fits `schema`, and else fails."""

    value: AnyTemplate = required("What to check.")
    schema_: Schema = required("What it must fit.", alias="schema")

    is_erratic = True

    @cached_property
    def effort(self) -> int:
        return 8

    def compute(self, scope: Scope) -> Json:
        value = self.value.render(scope)
        if _READS_TEXT.search(as_text(self.schema_)):
            check_unaltered(value, "the schema")
        if wrong := violations(self.schema_, value):
            raise StepFailed(f"the value does not fit the schema: {wrong}")
        return value


class OverList(DataStep):
    """The base of the steps that work on a list."""

    over: AnyTemplate = required("The list.")

    is_erratic = True

    @cached_property
    def effort(self) -> int:
        return 4

    def work_through(self, scope: Scope) -> Json:
        raise NotImplementedError

    def compute(self, scope: Scope) -> Json:
        try:
            with cpu_limit(MAX_CPU_SECONDS):
                return self.work_through(scope)
        except TimeoutError:
            raise StepFailed(f"it computed for over {MAX_CPU_SECONDS}s. Have each item read less data") from None

    def each(self, scope: Scope) -> Iterator[tuple[Json, Scope]]:
        for index, item in enumerate(items_of(self.over.render(scope))):
            yield item, {**scope, "item": item, "index": index}


class ByExpression(OverList):
    """The base of the steps that evaluate an expression for each item."""

    expr: Annotated[Expression, *expression("item", "index")] = required("Sees `item` and `index`.")
    as_: str = setting("item", "Another name for `item`.", alias="as")

    @property
    def aliases(self) -> set[str]:
        return {self.as_}

    @model_validator(mode="after")
    def _let_expr_see_aliases(self) -> Self:
        if self.aliases <= self.expr.extra:
            return self
        return self.model_copy(update={"expr": Expression(self.expr.source, self.expr.extra | self.aliases)})

    def each(self, scope: Scope) -> Iterator[tuple[Json, Scope]]:
        if self.as_ == "item":
            return super().each(scope)
        return ((item, {**inner, self.as_: item}) for item, inner in super().each(scope))

    def problems(self) -> Iterator[tuple[str, str]]:
        return alias_problems("as", self.as_, taken=["index"])


@step_kind("map")
class Map(ByExpression):
    """Outputs what an expression gives for each item."""

    def work_through(self, scope: Scope) -> Json:
        results, size = [], 0
        for _, inner in self.each(scope):
            results.append(self.expr.evaluate(inner))
            size = check_output(results[-1], size)
        return results


@step_kind("filter")
class Filter(ByExpression):
    """Outputs the items that an expression is true of."""

    def work_through(self, scope: Scope) -> Json:
        return [item for item, inner in self.each(scope) if self.expr.holds(inner)]


@step_kind("reduce")
class Reduce(ByExpression):
    """Folds a list into one value."""

    expr: Annotated[Expression, *expression("item", "index", "acc")] = required(
        "Gives the next `acc`. Sees `acc`, `item` and `index`."
    )
    initial: AnyTemplate = setting(None, "The first `acc`. By default, `null`.")
    acc: str = setting("acc", "Another name for `acc`.")

    @property
    def aliases(self) -> set[str]:
        return {self.as_, self.acc}

    def problems(self) -> Iterator[tuple[str, str]]:
        yield from alias_problems("as", self.as_, taken=["index", "acc"])
        yield from alias_problems("acc", self.acc, taken=["index", "item", self.as_])

    def work_through(self, scope: Scope) -> Json:
        acc = self.initial.render(scope)
        for _, inner in self.each(scope):
            acc = self.expr.evaluate({**inner, "acc": acc, self.acc: acc})
            check_output(acc)
        return acc


def _key(value: Json, _: object) -> Template:
    text = text_of(value)
    if "{{" not in text and not text.startswith("CEL:"):
        text = "{{item}}" if text == "item" else f"{{{{item.{text.removeprefix('item.')}}}}}"
    return Template(text, ("item", "index"))


ItemKey = Annotated[Template, *parsed(_key, "field or template", "string")]


class ByKey(OverList):
    """The base of the steps that compare a list's items."""

    by: ItemKey = setting(
        "item", "What to compare: a field of the item, such as `user.name`, or a template over `item`."
    )

    def keyed(self, scope: Scope) -> list[tuple[Json, Json]]:
        """Each item, after its key."""
        keyed = [(self.by.render(inner), item) for item, inner in self.each(scope)]
        check_unaltered([key for key, _ in keyed], "by")
        return keyed


@step_kind("sort")
class Sort(ByKey):
    """Sorts a list. Equal items keep their order."""

    order: Literal["asc", "desc"] = setting("asc", "The direction.")

    def work_through(self, scope: Scope) -> Json:
        keyed = self.keyed(scope)
        try:
            return [item for _, item in sorted(keyed, key=lambda pair: pair[0], reverse=self.order == "desc")]
        except TypeError:
            raise StepFailed("can sort only by all numbers or all text") from None


@step_kind("dedupe")
class Dedupe(ByKey):
    """Keeps the first of each set of equal items."""

    def work_through(self, scope: Scope) -> Json:
        first: dict[bytes, Json] = {}
        for key, item in self.keyed(scope):
            first.setdefault(canonical(key), item)
        return list(first.values())
