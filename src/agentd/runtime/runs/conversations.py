"""Conversations, and the tasks in them. A task is a run that somebody outside asked for, and a turn is one that talks.

Beside the runs, the journal holds only an index, which is pruned with them.
"""

import hashlib
from collections import Counter
from collections.abc import Awaitable, Callable

import msgspec
from msgspec.structs import asdict, replace

from agentd.base.effects import AwaitTurn
from agentd.base.events import Resolved
from agentd.base.messages import Attachment
from agentd.base.outcomes import History
from agentd.base.text import clip
from agentd.journal.summary import Lineage, RunSummary
from agentd.runtime.access import Denied, NotFound, Overloaded, Principal
from agentd.runtime.definitions.registry import CONVERSATION, Entry
from agentd.runtime.runs import asides
from agentd.runtime.runs.conversation_index import Conversation, TaskEntry
from agentd.runtime.runs.histories import Histories
from agentd.runtime.runs.manager import Runs, new_run_id
from agentd.workflow.state import Run

MOST_TURNS_QUEUED = 100
MOST_TASKS_EACH = 1000
LONGEST_ID = 256
_FOR_OPERATORS = "workflow_define", "subscribe"
"""Control tools that would let a caller leave work behind, or reach workflows that it was not granted."""


def digest(*names: str) -> str:
    """A digest of the names, to stand for them in a key of the state, since a name could hold anything."""
    return hashlib.sha256("\0".join(names).encode()).hexdigest()[:32]


class Conversations:
    """Adds tasks to conversations, and lets the turns of each take place one at a time."""

    def __init__(self, runs: Runs) -> None:
        self._runs = runs
        self._journal = runs.journal
        self._live: dict[str, dict[str, RunSummary]] = {}
        """Each unfinished task as it was first seen, oldest first, by conversation."""
        self._histories = Histories(runs)
        self._held: Counter[str] = Counter()
        runs.on_end.append(self._on_end)
        runs.on_retry.append(self._on_retry)
        runs.on_mirror.append(self._on_mirror)

    def load(self) -> None:
        for summary in sorted(self._runs.live.values(), key=_in_turn):
            if summary.lineage.is_task:
                self._adopt(summary)

    async def say(
        self, who: Principal, conversation: str, message: str, text: str, attachments: tuple[Attachment, ...] = ()
    ) -> str:
        """Adds a turn, and returns its id. Raises `Denied`."""
        registry = self._runs.registry
        if (entry := registry.conversation) is None:
            raise Denied("this agent has no model to converse with. Send it a command")
        tools = tuple(
            name for name in entry.config.control_tools if who.role == "operator" or name not in _FOR_OPERATORS
        )
        entry = Entry(entry.workflow, replace(entry.config, control_tools=tools, workflows=who.workflows))
        started = entry.workflow.started_by_hand({"text": text, "skills": registry.skills.named_in(text)}, str(who), {})
        started = replace(started, provenance=who.provenance, attachments=attachments)
        title = text or ", ".join(each.name for each in attachments)
        return await self.add(
            who, conversation, message, title, lambda lineage: self._runs.start(entry, started, lineage)
        )

    async def add(
        self, who: Principal, conversation: str, message: str, title: str, start: Callable[[Lineage], Awaitable[str]]
    ) -> str:
        """Adds the task that `start` makes. An unknown conversation begins here."""
        if len(conversation) > LONGEST_ID or not conversation.isprintable():
            raise Denied(f"a conversation's id is up to {LONGEST_ID} printable characters")
        conversation = conversation or new_run_id()
        if (record := await self._record(conversation)) is None:
            title = " ".join(self._runs.redactor.with_markers(title)[:1000].split())
            record = Conversation(conversation, who.name, clip(title, 80), self._runs.now)
        elif not who.sees(record.owner):
            raise _unknown(conversation)
        if len(self._live.get(conversation, ())) >= MOST_TURNS_QUEUED:
            raise Overloaded(f"the conversation has {MOST_TURNS_QUEUED} unfinished tasks, which is the limit")
        if self._held[record.owner] >= MOST_TASKS_EACH:
            raise Overloaded(f"{record.owner} has {MOST_TASKS_EACH:,} unfinished tasks, which is the limit")
        turn = max((each.lineage.turn + 1 for each in self._live.get(conversation, {}).values()), default=0)
        summary = self._runs.live[await start(Lineage(owner=record.owner, conversation=conversation, turn=turn))]
        self._adopt(summary)
        self._journal.put(_task_key(summary), TaskEntry(message))
        record = await self._record(conversation) or record  # Making room may have ended an earlier task.
        record = asides.after_start(record, summary)
        await self._save(asides.before_turn(record) if self._next_turn(conversation) == summary.id else record)
        return summary.id

    async def get(self, who: Principal, conversation: str) -> Conversation:
        if (record := await self._record(conversation)) is None or not who.sees(record.owner):
            raise _unknown(conversation)
        return record

    async def owned_by(self, owner: str | None) -> list[Conversation]:
        """Latest first. With no owner, they are everyone's."""
        records = (await self._journal.items("conversation/" + (f"{digest(owner)}/" if owner else ""))).values()
        return sorted(msgspec.convert(list(records), list[Conversation]), key=lambda record: -record.at)

    async def tasks(self, who: Principal, conversation: str = "") -> dict[str, TaskEntry]:
        """Each task that the principal may see, by id and oldest first."""
        prefix = "task/" if who.sees_all else f"task/{digest(who.name)}/"
        if conversation:
            prefix = f"task/{digest((await self.get(who, conversation)).owner)}/{digest(conversation)}/"
        found = msgspec.convert(await self._journal.items(prefix), dict[str, TaskEntry])
        by_id = {key.rpartition("/")[2]: entry for key, entry in found.items()}
        return dict(sorted(by_id.items()))

    async def message_of(self, summary: RunSummary) -> str:
        """The id of the message that asked for a task."""
        return msgspec.convert(await self._journal.get(_task_key(summary)) or {}, TaskEntry).message

    async def history(self, run_id: str) -> History | None:
        """`None` until it is that run's turn."""
        conversation = self._runs.live[run_id].lineage.conversation
        if self._next_turn(conversation) != run_id:
            return None
        record = await self._record_of_live(conversation)
        history = await self._histories.after(conversation, record.last, run_id) if record.last else History()
        return await asides.with_asides(history, record, self._journal)

    def _adopt(self, summary: RunSummary) -> None:
        tasks = self._live.setdefault(summary.lineage.conversation, {})
        if summary.id not in tasks:
            tasks[summary.id] = summary
            self._held[summary.lineage.owner] += 1

    def _release(self, summary: RunSummary) -> None:
        tasks = self._live.get(summary.lineage.conversation, {})
        if tasks.pop(summary.id, None):
            self._held[summary.lineage.owner] -= 1
            if not tasks:
                del self._live[summary.lineage.conversation]

    def _on_mirror(self, old: RunSummary | None, new: RunSummary | None) -> None:
        if old and not new:
            self._release(old)
        elif new and not old and new.lineage.is_task:
            self._adopt(new)
            tasks = sorted(self._live[new.lineage.conversation].values(), key=_in_turn)
            self._live[new.lineage.conversation] = {each.id: each for each in tasks}

    def _next_turn(self, conversation: str) -> str | None:
        tasks = self._live.get(conversation, {}).values()
        return next((each.id for each in tasks if each.workflow == CONVERSATION), None)

    async def _record(self, conversation: str) -> Conversation | None:
        if (pointer := await self._journal.get(f"owner/{digest(conversation)}")) is None:
            return None
        saved = await self._journal.get(f"conversation/{digest(pointer['owner'])}/{digest(conversation)}")
        return None if saved is None else msgspec.convert(saved, Conversation)

    async def _record_of_live(self, conversation: str) -> Conversation:
        record = await self._record(conversation)
        assert record is not None, "a conversation is not pruned while it has an unfinished task"
        return record

    async def _save(self, record: Conversation) -> None:
        """Stages a conversation's record. It starts to age only when it has no unfinished task."""
        put = self._journal.put if record.id in self._live else self._journal.put_dated
        name, now = digest(record.id), self._runs.now
        put(f"owner/{name}", {"owner": record.owner, "at": now})
        put(f"conversation/{digest(record.owner)}/{name}", msgspec.to_builtins(replace(record, at=now)))

    async def _on_retry(self, summary: RunSummary) -> None:
        if summary.lineage.is_task:
            self._adopt(summary)
            self._journal.put(_task_key(summary), TaskEntry(await self.message_of(summary)))
            blank = Conversation(summary.lineage.conversation, summary.lineage.owner, summary.workflow, self._runs.now)
            await self._save(await self._record(summary.lineage.conversation) or blank)

    async def _on_end(self, summary: RunSummary, run: Run) -> None:
        if not summary.lineage.is_task:
            return
        conversation, runs = summary.lineage.conversation, self._runs
        was_its_turn = self._next_turn(conversation) == summary.id
        self._release(summary)
        message = await self.message_of(summary)
        entry = TaskEntry(message, summary.status, summary.updated_at, summary.usage.total_tokens)
        self._journal.put_dated(_task_key(summary), asdict(entry))
        if asides.leaves_a_transcript(summary):
            self._histories.note_end(conversation, run)
        record = asides.after_end(await self._record_of_live(conversation), summary)
        await self._save(asides.before_turn(record) if was_its_turn else record)
        if (turn := self._next_turn(conversation)) is not None:
            for key in [key for key, wait in runs.live[turn].waits.items() if isinstance(wait, AwaitTurn)]:
                await runs.post(turn, Resolved(key, await self.history(turn) or History()))


def _in_turn(task: RunSummary) -> tuple[int, str]:
    return task.lineage.turn, task.id


def _task_key(summary: RunSummary) -> str:
    return f"task/{digest(summary.lineage.owner)}/{digest(summary.lineage.conversation)}/{summary.id}"


def _unknown(conversation: str) -> NotFound:
    return NotFound(f"no conversation has the id {clip(conversation, 100)!r}")
