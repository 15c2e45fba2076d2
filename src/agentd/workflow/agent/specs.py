"""How a control tool is described to a model, and the two that the agent loop handles itself."""

from agentd.base.messages import TOOL_RUN, ToolSpec
from agentd.base.values import Json

TEXT = {"type": "string"}


def spec(name: str, description: str, required: dict[str, Json], optional: Json = None) -> ToolSpec:
    schema = {"type": "object", "properties": required | (optional or {}), "required": list(required)}
    return ToolSpec(name, description, schema)


FINISH_STATUSES = ["completed", "partial", "refused"]
FINISH = spec("finish", "End the task, with its result.", {"status": {**TEXT, "enum": FINISH_STATUSES}, "output": TEXT})
RUNNER = spec(TOOL_RUN, "Call a tool that tool_search found.", {"name": TEXT, "arguments": {"type": "object"}})
