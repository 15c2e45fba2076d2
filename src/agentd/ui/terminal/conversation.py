"""The conversation that Chat shows, kept in step with the feed."""

import asyncio
from collections import deque
from collections.abc import Callable, Iterator

from msgspec.structs import replace
from textual.widget import Widget

from agentd.runtime.access import Unreachable
from agentd.runtime.control import ops
from agentd.runtime.runs.views import (
    ConversationInfo,
    ConversationPage,
    Delta,
    DraftItem,
    Recorded,
    Reset,
    RunNews,
    TaskView,
)
from agentd.ui.client import ErrorResponse, News
from agentd.ui.terminal.pane import Refresher, Session

_PAGE = 30


class Conversation:
    """The tasks of the open conversation, and the drafts of their replies."""

    def __init__(
        self,
        owner: Widget,
        session: Session,
        on_change: Callable[[], None],
        on_open: Callable[[], None],
        has_draft: Callable[[], bool],
    ) -> None:
        self.id = ""
        """Empty for one that has no message yet."""
        self.tasks: dict[str, TaskView] = {}
        self.earlier = self.earlier_tokens = 0
        self.is_found = asyncio.Event()
        """It is known which conversation to begin in."""
        self.is_loaded = False
        self.known: list[ConversationInfo] = []
        """The principal's conversations, latest first."""
        self._session = session
        self._ask = session.client.command
        self._on_change = on_change
        self._on_open = on_open
        self._has_draft = has_draft
        self._drafts: dict[str, dict[str, str]] = {}
        self._stale: set[str] = set()
        self._started: dict[str, str] = {}
        """The conversation of each run that has just begun in another."""
        self._own: deque[str] = deque(maxlen=100)
        self._latest = ""
        self._is_reset = self._wants_page = self._wants_earlier = False
        self._refresh = Refresher(owner, self._read)

    def __iter__(self) -> Iterator[TaskView]:
        """Its tasks, oldest first, with their drafts as they now are."""
        for id, task in sorted(self.tasks.items()):
            drafts = [DraftItem(key, text) for key, text in self._drafts.get(id, {}).items()]
            yield replace(task, items=[*task.items, *drafts]) if drafts else task

    def open(self, id: str) -> None:
        if id != self.id:
            self.id, self.tasks, self._drafts, self._stale = id, {}, {}, set()
            self.earlier = self.earlier_tokens = 0
            self.is_loaded, self._wants_page = not id, bool(id)
            self._refresh()
            self._on_open()
            self._on_change()

    def join(self, id: str, task: str) -> None:
        """Goes where this client has just added a task. The news of that will not bring it back later."""
        self._own.append(task)
        self.open(id)

    def reach_back(self) -> None:
        if self.earlier:
            self._wants_earlier = True
            self._refresh()

    def check_on_running(self) -> None:
        """A silent model makes no event, so only another read shows what holds its task up."""
        self._stale |= {id for id, task in self.tasks.items() if task.status == "running"}
        self._refresh()

    def hear(self, event: News) -> None:
        if isinstance(event, Reset):
            self._is_reset = True
        elif not (isinstance(event, RunNews) and event.conversation):
            return
        elif event.conversation != self.id:
            if not isinstance(event, Recorded) or event.event["type"] != "run.started":
                return
            self._started[event.run] = event.conversation
        elif not isinstance(event, Delta):  # A task may wait on the run that changed.
            self._stale |= {event.run} | {id for id, task in self.tasks.items() if "run" in task.waiting_for}
        elif event.run not in self.tasks or "/@sub-" in f"/{event.key}":
            return
        elif not event.text and not event.at:  # A setback.
            self._drafts.get(event.run, {}).pop(event.key, None)
            self._stale.add(event.run)
        elif event.at <= len(draft := self._drafts.get(event.run, {}).get(event.key, "")):
            self._drafts.setdefault(event.run, {})[event.key] = draft[: event.at] + event.text
            self._on_change()
            return
        else:
            self._stale.add(event.run)
        self._refresh()

    async def _read(self) -> None:
        """If the daemon cannot be reached, all that was due is read at the next try."""
        try:
            await self._follow()
            await self._read_pages()
            stale, self._stale = self._stale, set()
            for id in sorted(stale):
                drafts = set(self._drafts.get(id, ()))
                if task := await self._task(id):
                    self._take(task, drafts)
        except (ErrorResponse, Unreachable):
            self._is_reset = True
            raise
        finally:
            self._on_change()

    async def _follow(self) -> None:
        """Goes wherever the principal last sent a message, from any client."""
        started, self._started = self._started, {}
        for id in reversed(started):
            if (task := await self._task(id)) and (self._is_observer or task.owner == self._session.about.principal):
                self._latest = started[id]
                if id not in self._own:
                    self._move_to(self._latest)
                break
        if self._is_reset:
            self._is_reset = False
            may_list = self._session.may(ops.ListConversations.op)
            self.known = await self._ask(ops.ListConversations()) if may_list else []
            if (latest := self.known[0].id if self.known else "") != self._latest:
                self._latest = latest
                self._move_to(latest)
            self._wants_page = bool(self.id)
            self.is_loaded |= not self.id
            self.is_found.set()

    @property
    def _is_observer(self) -> bool:
        return self._session.about.role == "observer"

    def _move_to(self, id: str) -> None:
        """A draft stays where it was begun, and an observer with what it is reading."""
        is_held = bool(self.id) if self._is_observer else self.is_found.is_set() and self._has_draft()
        if not is_held:
            self.open(id)

    async def _read_pages(self) -> None:
        if self._wants_page:
            self._wants_page = False
            if page := await self._page():
                fresh = {task.id for task in page.tasks}
                self._stale |= {id for id, task in self.tasks.items() if not task.ended} - fresh
                if not fresh & self.tasks.keys():  # There may be a gap between the old and the new.
                    self.tasks, self.earlier, self.earlier_tokens = {}, page.earlier, page.earlier_tokens
                self._drafts = {}
                for task in page.tasks:
                    self._take(task, set())
                self.is_loaded = True
                self._on_change()
                self.known = await self._ask(ops.ListConversations())
        if self._wants_earlier and self.earlier and (page := await self._page(before=min(self.tasks, default=None))):
            self.earlier, self.earlier_tokens = page.earlier, page.earlier_tokens
            for task in page.tasks:
                self._take(task, set())
        self._wants_earlier = False

    async def _page(self, before: str | None = None) -> ConversationPage | None:
        """`None` if another conversation was opened meanwhile."""
        id = self.id
        page = await self._session.find(ops.GetConversation(id, before, _PAGE))
        if page is None and id == self.id:
            self.open("")
        return page if id == self.id else None

    async def _task(self, id: str) -> TaskView | None:
        """`None` for a run that a task started."""
        return await self._session.find(ops.GetTask(id))

    def _take(self, task: TaskView, drafts_before: set[str]) -> None:
        """Deltas may have overtaken the view, so of two drafts the longer is kept."""
        if task.conversation != self.id:
            return
        heard = {} if task.ended else self._drafts.get(task.id, {})
        told = {item.key: item.text for item in task.items if isinstance(item, DraftItem)}
        items = [item for item in task.items if not isinstance(item, DraftItem)]
        over = drafts_before | {item.key for item in items}
        self._drafts[task.id] = {key: text for key, text in heard.items() if key not in over} | {
            key: heard[key] if heard.get(key, "").startswith(text) and key in heard else text
            for key, text in told.items()
        }
        self.tasks[task.id] = replace(task, items=items)
