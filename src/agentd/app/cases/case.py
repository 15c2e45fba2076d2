"""A case as a person writes it: how a run starts, what the outside answers, and what must come of it."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import AfterValidator, BeforeValidator, PlainValidator, ValidationError, model_validator

from agentd.base.errors import ConfigError, suggest
from agentd.base.values import Json
from agentd.config.document import read_document
from agentd.config.fields import Amount, Count, CountFromZero, Data, Duration, Many, Section, Word, required, setting
from agentd.config.origin import plain
from agentd.config.validation import describe
from agentd.workflow.cel import Expression
from agentd.workflow.fields import Schema

FACTS = "status", "output", "error", "steps", "calls", "refused", "asked", "turns", "tokens", "cost", "seconds"
"""The variables that an expectation sees."""
CONVERSATION = "test"
"""The conversation that a case's run is in."""
TOOL_NAME = re.compile(r"[\w-]+\.\S+")
_CALL_NAME = re.compile(
    rf"{TOOL_NAME.pattern}|notify|(GET|HEAD|OPTIONS|POST|PUT|PATCH|DELETE|read|list|prompt|update|peer|signal) .+",
    re.DOTALL,
)
_SUFFIXES = ".yaml", ".yml", ".json"


def _call_name(name: str) -> str:
    if not _CALL_NAME.fullmatch(name):
        raise ValueError(
            "must be SERVER.TOOL, METHOD URL, read SERVER URI, list SERVER, update SERVER URI, peer NAME, "
            "prompt SERVER NAME, signal NAME or notify."
        )
    return name


def _tool_name(name: str) -> str:
    if not TOOL_NAME.fullmatch(name):
        raise ValueError("must be named as SERVER.TOOL.")
    return name


def _instant(value: Json) -> float:
    try:
        moment = datetime.fromisoformat(value)
    except (TypeError, ValueError):
        raise ValueError("must be a time such as 2030-01-31T09:00:00Z.") from None
    if not 1971 <= moment.year <= 3000:
        raise ValueError("must be in the years 1971 to 3000.")
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


class KnownTool(Section):
    """What a server says of one of its tools."""

    description: str = setting("", "What a model is told of it.")
    schema_: Schema = setting({"type": "object"}, "What its arguments must fit.", alias="schema")
    read_only: bool = setting(False, "It changes nothing.")
    idempotent: bool = setting(False, "Calling it twice does no more than once.")
    destructive: bool = setting(True, "It may delete or overwrite.")


class Answer(Section):
    """A call that the run must make, and what comes back."""

    call: Annotated[str, AfterValidator(_call_name)] = required("Its name, in which `*` stands for any text.")
    args: dict[str, Data] | None = setting(None, "All of its arguments. Without them, any will do.")
    result: Data = setting("", "What comes back.")
    text: str | None = setting(None, "What a model is shown, if that is not the result as JSON.")
    status: Count = setting(200, "Of an HTTP response.")
    headers: dict[str, Word] = setting({}, "Of an HTTP response.")
    error: str | None = setting(None, "The call fails with this message.")
    lost: bool = setting(False, "No answer comes, so the call may have run.")
    takes: Duration = setting(0, "How long the answer takes to come.")
    repeats: bool = setting(False, "It may be made any number of times, or never.")

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        given = self.model_fields_set
        if len(given & {"result", "error", "lost"}) > 1:
            raise ValueError("give only one of result, error and lost.")
        if given & {"status", "headers"} and not re.match("[A-Z]+ ", self.call):
            raise ValueError("status and headers are for an HTTP request, such as `call: GET https://...`.")
        if self.call == "notify" and self.lost:
            raise ValueError("a notification is only queued, so its answer cannot be lost. Give it an error.")
        if self.call.startswith(("signal ", "update ")) and (extra := given - {"call", "result", "takes"}):
            raise ValueError(f"what a run waits for takes no {' or '.join(sorted(extra))}.")
        return self


class Person(Section):
    """What a person does about one request."""

    does: Literal["approve", "reject", "ignore"] = setting("approve", "A request that is ignored expires.")
    about: str = setting("", "Words that the question must hold, such as the name of a tool.")
    answer: Data = setting(None, "The answer to a question, or the corrected arguments of a call.")
    reason: str = setting("", "Why it is rejected.")

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if (self.answer is not None and self.does != "approve") or (self.reason and self.does != "reject"):
            raise ValueError("an answer goes with `does: approve`, and a reason with `does: reject`.")
        return self


class Choice(Section):
    """A call that the model makes."""

    call: str = required("A server's tool as `SERVER.TOOL`, or a control tool by its name.")
    args: Data = setting({}, "Its arguments. Text is sent as it is, even if it is not JSON.")


class Spent(Section):
    """What a turn uses."""

    input_tokens: CountFromZero = setting(0, "Tokens in.")
    output_tokens: CountFromZero = setting(0, "Tokens out.")
    cached_tokens: CountFromZero = setting(0, "Those of the tokens in that came from the provider's cache.")
    cost: Amount | None = setting(None, "Its price.")


class Turn(Section):
    """One reply of the model."""

    text: Data = setting("", "What it says. Data is said as JSON.")
    call: str | None = setting(None, "The one tool that it calls.")
    args: Data = setting({}, "The arguments of that call.")
    calls: Many[Choice] = setting([], "Or several calls.")
    step: str = setting("", "The step that gets this reply. Without it, whichever asks next.")
    usage: Spent = setting({}, "What it uses.")
    ending: Literal["whole", "cut", "refused", "commentary"] = setting("whole", "How the reply ends.")
    error: str | None = setting(None, "The model fails with this message.")

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if self.call and self.calls:
            raise ValueError("give call or calls, not both.")
        if self.args and not self.call:
            raise ValueError("args go with a call.")
        return self

    @property
    def choices(self) -> tuple[Choice, ...]:
        return (Choice(call=self.call, args=self.args),) if self.call else self.calls


class Check(NamedTuple):
    """An expression, and the value that it must have."""

    expression: Expression
    value: Json = True


class Rubric(NamedTuple):
    """What a judging model must find true of a run."""

    text: str


def _expression(source: str) -> Expression:
    expression = Expression(source)
    try:
        expression.check(FACTS)
    except ValueError as error:
        unknown = re.search(r"undeclared reference to '(\w+)", str(error))
        raise ValueError(f"{error} {suggest(unknown[1], FACTS)}" if unknown else str(error)) from None
    return expression


def _expectation(value: Json) -> Check | Rubric:
    match plain(value):
        case str(source):
            return Check(_expression(source))
        case {"judge": str(text), **others} if not others:
            if not text.strip():
                raise ValueError("a rubric must say what the judge is to find true.")
            return Rubric(text)
        case dict(pair) if len(pair) == 1:
            [(source, wanted)] = pair.items()
            return Check(_expression(source), wanted)
    raise ValueError("must be a CEL expression, or one with its value, as in `status: failed`.")


def _one_by_one(value: Json) -> Json:
    """A map of expressions to values stands for a list of them."""
    return [{source: wanted} for source, wanted in value.items()] if isinstance(value, dict) else value


def _under(key: str) -> BeforeValidator:
    """Lets text stand for a map with this one key."""
    return BeforeValidator(lambda value: {key: value} if isinstance(value, str) else value)


class GivenArtifact(Section):
    """An artifact that an earlier run made."""

    content: str = required("What it holds.")
    name: str = setting("artifact", "Its file name.")
    mime: str = setting("", "Its media type. By default the name decides.")
    encoding: Literal["text", "base64"] = setting("text", "How `content` is written.")


class Case(Section):
    """One run of a workflow against recorded answers."""

    workflow: Word | None = setting(None, "Its name. It may be left out if there is only one.")
    start: Word | None = setting(None, "The start that fires. By default the `manual` one, or else the first.")
    payload: Data = setting(None, "What that start gives.")
    inputs: dict[str, Data] | None = setting(None, "Or the inputs of a run that is started by hand.")
    trusted: bool | None = setting(None, "Whether these are the operator's words. By default only `inputs` are.")
    now: Annotated[float, PlainValidator(_instant)] = setting("2030-01-01T00:00:00Z", "When the run begins.")
    run: Word = setting("test", "The run's id.")
    memory: dict[str, Data] = setting({}, "What the instance remembers at first.")
    artifacts: dict[str, Annotated[GivenArtifact, _under("content")]] = setting({}, "Those there at first, by id.")
    model: Many[Annotated[Turn, _under("text")]] = setting([], "The model's replies.")
    calls: Many[Annotated[Answer, _under("call")]] = setting([], "What the run calls, and what comes back.")
    people: Annotated[
        Many[Annotated[Person, _under("does")]] | None,
        BeforeValidator(lambda value: None if value == "nobody" else value or []),
    ] = setting([], "What people do about its requests, or `nobody` if none can be reached.")
    expect: Annotated[Many[Annotated[Check | Rubric, PlainValidator(_expectation)]], BeforeValidator(_one_by_one)] = (
        setting([], "What must be true at the end. Unless one speaks of `status`, the run must complete.")
    )
    tools: dict[Annotated[str, AfterValidator(_tool_name)], KnownTool] = setting({}, "Schemas and hints, by tool.")

    @model_validator(mode="after")
    def _starts_one_way(self) -> Self:
        if self.inputs is not None and self.payload is not None:
            raise ValueError("give payload or inputs, not both.")
        return self

    @property
    def checks(self) -> list[Check]:
        return [each for each in self.expect if isinstance(each, Check)]

    @property
    def rubrics(self) -> list[str]:
        return [each.text for each in self.expect if isinstance(each, Rubric)]


def case_from(raw: Json) -> Case:
    """Raises `ConfigError`."""
    try:
        return Case.model_validate(raw)
    except ValidationError as error:
        raise ConfigError(*describe(raw, error.errors(include_url=False))) from None


def read_case(path: Path) -> Case:
    """Raises `ConfigError`."""
    if not (raw := read_document(path)):
        raise ConfigError(f"{path} is empty. A case has at least one key, such as workflow.")
    return case_from(raw)


def case_files(paths: Iterable[Path]) -> list[Path]:
    """Each file, and the YAML and JSON files below each folder. Raises `ConfigError` if a path gives none."""
    files: list[Path] = []
    for path in paths:
        below = (each for each in path.rglob("[!.]*") if each.suffix in _SUFFIXES and each.is_file())
        if not (found := sorted(below) if path.is_dir() else [path] if path.exists() else []):
            raise ConfigError(f"there is no case at {path}. Write one, or have `agentd runs export RUN` print one.")
        files += found
    return list(dict.fromkeys(files))
