"""Suggestions for a key or a kind of step, where a user has written the word that another tool would take."""

from collections.abc import Collection

from agentd.base.errors import suggest

_THEIR_WORDS = {
    "agent": {"llm"},
    "args": {"arguments", "params", "with"},
    "depends_on": {"after", "needs", "requires"},
    "endpoint": {"url"},
    "endpoints": {"base_url", "url"},
    "human": {"approval", "approve", "ask"},
    "instruction": {"prompt", "system", "task"},
    "intelligence": {"llm", "model", "provider"},
    "mcp": {"mcpServers", "mcp_servers", "servers", "tools"},
    "mcp.tool": {"call"},
    "over": {"items"},
    "prompt": {"instruction", "question"},
    "question": {"message", "prompt"},
    "schedule": {"cron", "timer"},
    "switch": {"branch", "if"},
    "token": {"api_key", "key"},
    "tz": {"time_zone", "timezone"},
    "when": {"condition", "if"},
}


def suggest_word(word: str, known: Collection[str]) -> str:
    """As `suggest`, but meaning goes before spelling, and a list of choices is never cut short."""
    if meant := next((ours for ours in known if word in _THEIR_WORDS.get(ours, ())), None):
        return f"Did you mean {meant!r}?"
    return suggest(word, known, most=len(known))
