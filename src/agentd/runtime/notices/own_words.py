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


def words_of_workflow(run: Run) -> set[str]:
    """Those that the run's questions and errors quote from its definition, unless a model wrote that."""
    if run.config.by_model:
        return set()
    return {word for text in _shown_texts(run.defined.workflow) for word in words_of(text)}


@cache
def _setting_names() -> frozenset[str]:
    return frozenset(each.dotted for each in settings_of(Settings))


def _shown_texts(definition: Json) -> Iterator[str]:
    match definition:
        case {"kind": "human", "question": str(text)} | {"kind": "fail", "message": str(text)}:
            yield text
        case {"kind": "http", "url": str(url)}:
            yield url.partition("?")[0]
        case dict():
            for part in definition.values():
                yield from _shown_texts(part)
        case list():
            for part in definition:
                yield from _shown_texts(part)
