"""Errors that the operator can fix, and the wording that they share."""

from collections.abc import Iterable


class ConfigError(Exception):
    """The settings are wrong. `problems` has one line for each thing to fix."""

    def __init__(self, *problems: str) -> None:
        super().__init__(*problems)
        self.problems = problems

    def __str__(self) -> str:
        return "\n".join(self.problems)


def suggest(name: str, known: Iterable[str], most: int = 20) -> str:
    """A sentence that offers the nearest known name, or a few of them if none is near."""
    from difflib import get_close_matches

    names = sorted(known)
    if near := get_close_matches(name[:200], names, n=1):
        return f"Did you mean {near[0]!r}?"
    if not names:
        return "There are none."
    return f"Choose from: {', '.join(names[:most])}{', ...' if len(names) > most else '.'}"


def innermost(error: BaseException) -> BaseException:
    """The error itself, out of the groups that task groups wrap it in."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


def explain(error: BaseException) -> str:
    error = innermost(error)
    return str(error) or type(error).__name__
