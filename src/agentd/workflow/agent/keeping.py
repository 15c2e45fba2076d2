"""The control tools for what outlives a run: memory and artifacts."""

from agentd.base.effects import CreateArtifact, DeleteArtifact, ReadArtifact, UseMemory
from agentd.base.outcomes import ToolOutput
from agentd.base.values import Json, as_text
from agentd.workflow.agent.specs import TEXT, spec
from agentd.workflow.agent.toolbox import ControlTool, Toolbox, always

_ANY = {"description": "Any JSON value."}
_MOST_FOUND = 5
_MOST_LISTED = 50


async def _memory_get(toolbox: Toolbox, name: str, arguments: Json) -> ToolOutput:
    return ToolOutput(as_text(await toolbox.inline(name, UseMemory("get", arguments["key"]))))


async def _memory_set(toolbox: Toolbox, name: str, arguments: Json) -> ToolOutput:
    await toolbox.inline(name, UseMemory("set", arguments["key"], arguments["value"]))
    return ToolOutput("Saved.")


async def _memory_search(toolbox: Toolbox, name: str, arguments: Json) -> ToolOutput:
    query = arguments.get("query", "").strip()
    most = _MOST_FOUND if query else _MOST_LISTED
    hits = await toolbox.inline(name, UseMemory("search", arguments.get("prefix", ""), query=query, limit=most))
    lines = [as_text({field: value for field, value in hit.items() if value}) for hit in hits]
    if len(hits) == _MOST_LISTED:
        lines.append("There may be more. Give a query, or a longer prefix.")
    return ToolOutput("\n".join(lines) or "Nothing was found.")


async def _memory_delete(toolbox: Toolbox, name: str, arguments: Json) -> ToolOutput:
    return _told_of_deletion(await toolbox.inline(name, UseMemory("delete", arguments["key"])))


async def _artifact_create(toolbox: Toolbox, name: str, arguments: Json) -> ToolOutput:
    effect = CreateArtifact(f"{toolbox.cx.step_key}/{name}", arguments["name"], arguments["content"])
    made = await toolbox.inline(name, effect)
    return ToolOutput(f"Saved {made['name']} as {made['id']}.")


async def _artifact_get(toolbox: Toolbox, name: str, arguments: Json) -> ToolOutput:
    return ToolOutput((await toolbox.inline(name, ReadArtifact(arguments["id"], by_model=True)))["content"])


async def _artifact_delete(toolbox: Toolbox, name: str, arguments: Json) -> ToolOutput:
    return _told_of_deletion(await toolbox.inline(name, DeleteArtifact(arguments["id"], by_model=True)))


def _told_of_deletion(result: Json) -> ToolOutput:
    return ToolOutput("Deleted." if result["found"] else "There was none.")


_SEARCH = "Find values kept between runs, by words. Without query, list them."
_CREATE = "Save a text file for people to download."

KEEPING_TOOLS = {
    "memory_get": ControlTool(
        always(spec("memory_get", "Read a value kept between runs.", {"key": TEXT})), _memory_get, read_only=True
    ),
    "memory_set": ControlTool(
        always(spec("memory_set", "Keep a value between runs.", {"key": TEXT, "value": _ANY})), _memory_set
    ),
    "memory_search": ControlTool(
        always(spec("memory_search", _SEARCH, {}, {"query": TEXT, "prefix": TEXT})), _memory_search, read_only=True
    ),
    "memory_delete": ControlTool(always(spec("memory_delete", "Forget a kept value.", {"key": TEXT})), _memory_delete),
    "artifact_create": ControlTool(
        always(spec("artifact_create", _CREATE, {"name": TEXT, "content": TEXT})), _artifact_create
    ),
    "artifact_get": ControlTool(
        always(spec("artifact_get", "Read a saved file.", {"id": TEXT})), _artifact_get, read_only=True
    ),
    "artifact_delete": ControlTool(
        always(spec("artifact_delete", "Delete a saved file.", {"id": TEXT})), _artifact_delete
    ),
}
