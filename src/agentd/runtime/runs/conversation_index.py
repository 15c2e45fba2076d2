"""What the journal's state holds of each conversation and each task. It is stored: never rename a field."""

from agentd.base.values import Value


class Conversation(Value, frozen=True):
    """One conversation, which last changed `at` that time."""

    id: str
    owner: str
    title: str
    at: float
    last: str = ""
    """The latest turn that left a transcript."""
    asides: tuple[str, ...] = ()
    """The ids of the tasks that no turn has been told of."""
    asides_due: tuple[str, ...] = ()
    """Those that the next turn is told of. They are fixed when that turn becomes the next, so none is told twice."""


class TaskEntry(Value, frozen=True):
    """One task, with the id of the `message` that asked for it. The other fields are set when it ends."""

    message: str = ""
    status: str = ""
    at: float = 0
    tokens: int = 0
