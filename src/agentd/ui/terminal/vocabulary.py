"""The words that the composer offers after its four prefixes. The listener reads the finished line."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from agentd.base.values import Json
from agentd.runtime.control import ops
from agentd.runtime.runs.views import ConversationInfo, TaskView
from agentd.ui.terminal.look import dotted, tokens

COMMANDS: dict[str, tuple[str, type[ops.Command[Any]]]] = {
    "new": ("Start another conversation", ops.SendMessage),
    "conversations": ("Find and open any conversation", ops.ListConversations),
    "attach": ("Attach a file to the next message: /attach PATH", ops.SendMessage),
    "detach": ("Remove the attached files", ops.SendMessage),
    "resend": ("Send the latest message that ended badly again", ops.ResendMessage),
    "cancel": ("Cancel what is under way in this conversation", ops.CancelRun),
    "status": ("Show how the agent is doing", ops.GetStatus),
    "pause": ("Hold back triggers and queued runs", ops.Pause),
    "resume": ("Let them go on", ops.Resume),
    "reload": ("Read the settings again", ops.Reload),
    "pair": ("Show a code that signs another client in", ops.Pair),
    "help": ("Show the prefixes and the keys", ops.GetSession),
    "quit": ("Leave this client", ops.GetSession),
}
"""The client's own: what each does, and the command that a role must be allowed for it."""


class Completion(NamedTuple):
    """A word to offer, and what it is."""

    word: str
    about: str


@dataclass(frozen=True)
class Vocabulary:
    """The commands, workflows, skills, ids and values that can be named just now."""

    session: ops.SessionInfo
    conversation: str
    tasks: list[TaskView]
    """Oldest first."""
    earlier_tokens: int
    conversations: list[ConversationInfo]

    @property
    def commands(self) -> dict[str, str]:
        return {name: about for name, (about, needs) in COMMANDS.items() if needs.op in self.session.may}

    @property
    def workflows(self) -> dict[str, ops.WorkflowInfo]:
        return {each.name: each for each in self.session.workflows if each.name not in COMMANDS}

    @property
    def values(self) -> dict[str, str]:
        latest = self.tasks[-1].id if self.tasks else ""
        spent = self.earlier_tokens + sum(map(tokens, self.tasks))
        return ops.composer_values(self.session, self.conversation, latest, spent)

    def complete(self, before: str) -> tuple[str, list[Completion]]:
        """The word that ends this text, and what it could become. Those that start with it come first."""
        match = re.search(r"\A[/#]\S*\Z|(?<![\w@$])[@$][\w-]*\Z", before)
        word = match[0] if match else ""
        offered = list(self._offered(word[:1]))
        starting = [each for each in offered if each.word.lower().startswith(word.lower())]
        titled = [each for each in offered if word[0] == "#" and word[1:].lower() in each.about.lower()]
        return word, list(dict.fromkeys(sorted(starting, key=lambda each: each.word != word) + titled))

    def _offered(self, prefix: str) -> Iterator[Completion]:
        match prefix:
            case "/":
                yield from (Completion(f"/{name}", about) for name, about in self.commands.items())
                yield from (Completion(f"/{name}", usage(each)) for name, each in self.workflows.items())
            case "@":
                yield from (Completion(f"@{each.name}", each.description) for each in self.session.skills)
            case "$":
                yield from (Completion(f"${name}", value or "(nothing yet)") for name, value in self.values.items())
            case "#":
                for task in reversed(self.tasks[-20:]):
                    yield Completion(f"#{task.id}", dotted("task", task.status, task.text[:200]))
                for each in self.conversations:
                    yield Completion(f"#{each.id}", dotted("conversation", each.title))


def usage(workflow: ops.WorkflowInfo) -> str:
    return dotted(workflow.description or "Run this workflow", " ".join(f"{name}=…" for name in _fields(workflow)))


def _fields(workflow: ops.WorkflowInfo) -> dict[str, Json]:
    return dict(workflow.schema.get("properties") or {}) if isinstance(workflow.schema, dict) else {}
