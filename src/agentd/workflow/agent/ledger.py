"""What came of an agent's attempts to act. Its own word that it is done counts for nothing after a failure."""

from typing import Literal

from agentd.base.outcomes import ToolOutput
from agentd.base.text import clip

Intent = Literal["read", "change"]
TEXT_CALLS_ADVICE = "If its server does not parse calls, set intelligence.tool_calls to text"
_FAILED = "which failed. A call counts as a change unless its tool is marked read-only"


class Ledger:
    """What came of an agent's calls during one task. Calls go by the names that the model knows."""

    def __init__(self) -> None:
        self._done: set[Intent] = set()
        self._missed: dict[Intent, str] = {}
        self._called: set[str] = set()
        self._written_as_text: list[str] = []
        self._withheld: list[str] = []

    def add(self, tool: str, intent: Intent, output: ToolOutput) -> None:
        """A read that fails has told the model something. So has a person's no, and a lost call may have run."""
        self._called.add(tool)
        if output.error == "refused" or (output.error == "failed" and intent == "change"):
            self._missed[intent] = f"{clip(tool, 100)}, {_FAILED if output.error == 'failed' else 'which was refused'}"
        else:
            self._done.add(intent)
            self._missed.pop(intent, None)

    def add_text(self, tool: str) -> None:
        """The model wrote a call as text, so it was not made."""
        self._written_as_text.append(tool)

    def add_withheld(self, tools: list[str]) -> None:
        """The model meant to change something, before it had seen what it was reading."""
        self._withheld += tools

    @property
    def has_tried_a_change(self) -> bool:
        return "change" in self._done or "change" in self._missed

    @property
    def has_called_any(self) -> bool:
        return bool(self._called)

    def has_called(self, tool: str) -> bool:
        return tool in self._called

    def forgotten(self) -> list[str]:
        """The tools whose calls were withheld, and that the model has never called."""
        return [tool for tool in dict.fromkeys(self._withheld) if tool not in self._called]

    def shortfall(self) -> str | None:
        """Why the task cannot have been done, if that is plain."""
        for tool in self._written_as_text:
            if tool not in self._called:
                return f"the model wrote a call to {tool} as text, and never made it. {TEXT_CALLS_ADVICE}"
        if "change" in self._missed:
            return f"the last change that the agent tried was a call to {self._missed['change']}"
        if "read" in self._missed and not self._done:
            return f"no call that the agent tried was made. Its last was to {self._missed['read']}"
        return None
