"""What the operator's `agent.rules` make of a call. No IO."""

from collections.abc import Callable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Literal, NamedTuple, Protocol

from agentd.base.addresses import Address
from agentd.base.provenance import Caller
from agentd.base.text import count
from agentd.base.values import Json
from agentd.tools.destinations import DestinationSettings, origins

Action = Literal["allow", "ask", "deny"]


class Rule(Protocol):
    """One of `agent.rules`."""

    @property
    def tool(self) -> tuple[str, ...]: ...

    @property
    def then(self) -> Action | None: ...

    @property
    def reason(self) -> str: ...

    @property
    def max_calls(self) -> int | None: ...

    @property
    def counter(self) -> str:
        """The name under which its calls are counted."""

    def applies(self, arguments: Json, tainted: bool, has_unknown_address: Callable[[Json], bool]) -> bool:
        """Raises `ValueError` if its condition cannot be evaluated."""


class Ruling(NamedTuple):
    """With no `action`, no rule decided. A call that is made adds one to each of `counters`."""

    action: Action | None = None
    reason: str = ""
    counters: tuple[str, ...] = ()


def names_tool(rule: Rule, name: str) -> bool:
    """`name` is `server.tool`, or that of a control tool."""
    return any(fnmatchcase(each, glob) for glob in rule.tool for each in (name, name.replace(".", "__", 1)))


def ruling_on(
    name: str,
    arguments: Json,
    rules: Sequence[Rule],
    destinations: DestinationSettings,
    caller: Caller,
    calls: Mapping[str, int],
) -> Ruling:
    """The first rule that matches decides. `calls` says how many each counter has seen so far."""
    counters: list[str] = []
    unknown: list[Address] = []

    def has_unknown_address(value: Json) -> bool:
        unknown.extend(found := destinations.unknown_in(value, caller))
        return bool(found)

    for number, rule in enumerate(rules):
        place = f"agent.rules[{number}]"
        unknown.clear()
        try:
            if not (names_tool(rule, name) and rule.applies(arguments, bool(caller.taint), has_unknown_address)):
                continue
        except ValueError as error:
            return Ruling("deny", f"{place} cannot be evaluated: {error}.")
        if rule.max_calls is not None:
            if calls.get(rule.counter, 0) >= rule.max_calls:
                most = count(rule.max_calls, "such call")
                return Ruling("deny", f"{place} allows only {most}. {rule.reason}".strip())
            counters.append(rule.counter)
        if rule.then:
            sentences = rule.reason or f"{place} says {rule.then}.", origins(list(dict.fromkeys(unknown)), caller)
            return Ruling(rule.then, " ".join(sentences).strip(), tuple(counters))
    return Ruling(counters=tuple(counters))
