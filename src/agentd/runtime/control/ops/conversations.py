"""The commands of a chat."""

from typing import Annotated, Literal

import msgspec
from msgspec import Struct

from agentd.base.values import Json
from agentd.runtime.access import (
    CALLERS,
    TASK_READERS,
)
from agentd.runtime.control.ops.command import Change, PageSize, Query, Whole
from agentd.runtime.control.ops.runs import StartRun
from agentd.runtime.runs import views


class NewTask(Struct):
    id: str
    conversation: str


class SendMessage(Change[NewTask]):
    """Add a message to a conversation, or answer the question of a `task`."""

    op = "message.send"
    roles = CALLERS
    is_audited = False
    text: str
    conversation: str = ""
    task: str = ""
    id: str = ""
    attachments: list[Json] = []
    """Each is a map of `filename`, `mediaType` and `raw` (base64)."""

    def essence(self) -> Json:
        """In A2A, a message is known by its id alone."""
        return self.id or self.arguments()


class ResendMessage(Change[NewTask]):
    """Send the message of a turn that ended badly again, with its files, as a new turn of its conversation."""

    op = "message.resend"
    roles = CALLERS
    is_audited = False
    task: str


class StartTask(Change[NewTask]):
    """Start a workflow as a task in a conversation. `fields` are further inputs, as a person typed them.

    `form` is the same for the workflow's form, whose inputs are in the session.
    """

    op = StartRun.op
    roles = StartRun.roles
    name: str
    inputs: Json = None
    conversation: str = ""
    id: str = ""
    fields: dict[str, str] | None = None
    form: dict[str, str] | None = None


class SendCommand(Change[NewTask]):
    """Send a command that an `a2a` start declares. Its run is a task in a conversation."""

    op = "command.send"
    roles = CALLERS
    name: str
    args: dict[str, Json] = {}
    conversation: str = ""
    id: str = ""


class Destination(Struct):
    """What a client should show after a line, and the task that the line added there, if it added one.

    A `question` is an open one that the line may be meant to answer, and then nothing was sent.
    """

    show: Literal["conversation", "run", "question"]
    id: str
    task: str | None = None


class SendLine(Change[Destination]):
    """Do what a line from a composer says. `commands` are the names of the client's own, such as `help`.

    If any of it was `pasted`, its `$` words stay as they are. With `may_answer`, a message is held back while its
    conversation has an open question, so that the client can offer it as the answer.
    """

    op = "composer.send"
    roles = TASK_READERS  # What the line stands for is checked, and audited, as that command.
    is_audited = False
    text: str
    conversation: str = ""
    commands: Annotated[list[Annotated[str, msgspec.Meta(max_length=100)]], msgspec.Meta(max_length=100)] = []
    attachments: list[Json] = []
    pasted: bool = False
    may_answer: bool = False

    def essence(self) -> Json:
        """A client may have moved to the conversation that the line began, although it never heard the answer."""
        return [self.text, len(self.attachments)] if self.attachments else self.text


class ListConversations(Query[list[views.ConversationInfo]]):
    """List the principal's own conversations, or for an observer everyone's. The latest is first."""

    op = "conversation.list"
    roles = TASK_READERS
    limit: PageSize = 50
    offset: Whole = 0
    search: str = ""


class GetConversation(Query[views.ConversationPage]):
    """Show a conversation's latest tasks before that one."""

    op = "conversation.get"
    roles = TASK_READERS
    id: str
    before: str | None = None
    limit: PageSize = 20
    rendered: bool = False


class GetTask(Query[views.TaskView]):
    """Show a task as a chat does."""

    op = "task.get"
    roles = TASK_READERS
    id: str
    rendered: bool = False


ListenerConversationCommand = (
    SendMessage | ResendMessage | StartTask | SendCommand | SendLine | ListConversations | GetConversation | GetTask
)
