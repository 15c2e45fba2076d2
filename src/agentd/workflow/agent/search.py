"""The control tool `tool_search`, by which an agent with a large catalogue finds the few tools that it needs."""

import math
import re
from collections import Counter
from collections.abc import Mapping

from agentd.base.messages import ToolSpec
from agentd.base.outcomes import Tool, ToolOutput
from agentd.base.patterns import lazy_pattern
from agentd.base.text import clip, count
from agentd.base.values import Json
from agentd.base.words import stem
from agentd.workflow.agent.specs import TEXT, spec
from agentd.workflow.agent.toolbox import Toolbox

MOST_FOUND = 5
_LONGEST_READ = 2000
_NAME_WEIGHT = 3
_WORD = lazy_pattern(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[0-9]+|[\u3040-\u9fff]|[^\W\x00-\x7f\u3040-\u9fff]+")
"""It splits `camelCase`, and takes each character of the scripts that have no spaces."""


def describe(toolbox: Toolbox) -> ToolSpec | None:
    if not toolbox.is_large:
        return None
    servers = ", ".join(dict.fromkeys(tool.server for tool in toolbox.tools.values()))
    return spec(
        "tool_search", f"Find and load more tools, by keywords or name. They come from: {servers}.", {"query": TEXT}
    )


async def run(toolbox: Toolbox, name: str, arguments: Json) -> ToolOutput:
    found = toolbox.cx.remember(name, lambda: ranked(toolbox.tools, arguments["query"])[:MOST_FOUND])
    if not found:
        examples = ", ".join(list(toolbox.tools)[:: math.ceil(len(toolbox.tools) / 20) or 1])
        return ToolOutput(
            f"Nothing matches. Try other words. Among the {count(len(toolbox.tools), 'tool')}: {examples}"
        )
    toolbox.load(name, found)
    return ToolOutput(", ".join(found))


def ranked(tools: Mapping[str, Tool], query: str) -> list[str]:
    """Those that match, best first, by BM25. A tool that the query names comes before any other."""
    query = clip(query, _LONGEST_READ)
    wanted, named = sorted(set(_words(query))), set(re.findall(r"[\w.-]+", query))
    counts = {name: _counts(tool) for name, tool in tools.items()}
    average = sum(each.total() for each in counts.values()) / (len(counts) or 1) or 1
    holders = {word: sum(word in each for each in counts.values()) for word in wanted}
    rarity = {word: math.log(1 + (len(counts) - held + 0.5) / (held + 0.5)) for word, held in holders.items() if held}

    def score(name: str) -> tuple[bool, float]:
        tool, words = tools[name], counts[name]
        damping = 0.3 + 0.9 * words.total() / average
        is_named = tool.name == query.strip() or not named.isdisjoint([name, f"{tool.server}.{tool.name}"])
        return is_named, round(sum(rare * words[word] / (words[word] + damping) for word, rare in rarity.items()), 9)

    scores = {name: score(name) for name in tools}
    return sorted((name for name in tools if any(scores[name])), key=scores.__getitem__, reverse=True)


def _counts(tool: Tool) -> Counter[str]:
    fields = tool.schema.get("properties")
    about = " ".join([tool.description[:_LONGEST_READ], *(fields if isinstance(fields, dict) else ())])
    return Counter(_words(f"{tool.server} {tool.name}") * _NAME_WEIGHT + _words(about))


def _words(text: str) -> list[str]:
    return list(map(stem, _WORD.findall(text)))
