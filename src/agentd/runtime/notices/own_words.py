"""The words that agentd and the operator wrote themselves, which a message need not defuse.

Only whole words are spared, so whoever repeats one can add nothing to it.
"""

from collections.abc import Iterator
from functools import cache

from agentd.base.values import Json
from agentd.config.paths import settings_of
from agentd.runtime.notices.defusing import words_of
from agentd.runtime.settings.root import Settings
from agentd.tools.call_policy import CallPolicy
from agentd.workflow.state import Run


def words_of_instance(policy: CallPolicy) -> set[str]:
    """The names of the settings and of the tools, and the reasons that the rules give."""
    tools = {f"{name}.{tool}" for name, server in policy.servers.items() for tool in server.tools}
    return tools.union(_setting_names(), *(words_of(rule.reason) for rule in policy.rules))


def words_of_questions(run: Run) -> set[str]:
    """Those of the run's `human` steps, unless a model defined them."""
    if run.rules.by_model:
        return set()
    return {word for question in _questions_in(run.defined.workflow) for word in words_of(question)}


@cache
def _setting_names() -> frozenset[str]:
    return frozenset(each.dotted for each in settings_of(Settings))


def _questions_in(definition: Json) -> Iterator[str]:
    match definition:
        case {"kind": "human", "question": str(question)}:
            yield question
        case dict():
            for part in definition.values():
                yield from _questions_in(part)
        case list():
            for part in definition:
                yield from _questions_in(part)
