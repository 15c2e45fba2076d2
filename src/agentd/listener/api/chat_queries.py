"""Answers the commands that show conversations and their tasks."""

import asyncio
import time

from msgspec.structs import asdict

from agentd.base.times import timestamp
from agentd.journal.summary import RunSummary
from agentd.listener.api import holdups, rendering
from agentd.listener.api.feed import Feed
from agentd.listener.api.task_transcript import asked, files_of, transcript
from agentd.runtime.access import NotFound, Principal
from agentd.runtime.control import ops
from agentd.runtime.control.ports import Engine
from agentd.runtime.definitions.registry import CONVERSATION
from agentd.runtime.runs import views
from agentd.runtime.runs.conversation_index import Conversation
from agentd.runtime.runs.summaries import holding_up, run_info


class ChatQueries:
    """The views of an instance's conversations, each as one principal may see it."""

    def __init__(self, engine: Engine, feed: Feed) -> None:
        self._configuration = engine.configuration
        self._conversations = engine.instance.conversations
        self._runs = engine.runs
        self._feed = feed

    async def conversations(self, who: Principal, query: ops.ListConversations) -> list[views.ConversationInfo]:
        found = await self._conversations.owned_by(None if who.role == "observer" else who.name)
        for word in query.search.casefold().split():
            found = [each for each in found if word in f"{each.title} {each.owner} {each.id}".casefold()]
        return list(map(_conversation_info, found[query.offset : query.offset + query.limit]))

    async def conversation(self, who: Principal, query: ops.GetConversation) -> views.ConversationPage:
        info = _conversation_info(await self._conversations.get(who, query.id))
        entries = await self._conversations.tasks(who, query.id)
        ids = [each for each in entries if query.before is None or each < query.before]
        earlier, shown = ids[: -query.limit], ids[-query.limit :]
        summaries = [summary for each in shown if (summary := await self._runs.journal.summary(each))]
        return views.ConversationPage(
            **asdict(info),
            tasks=[await self.task(who, summary, query.rendered) for summary in summaries],
            earlier=len(earlier),
            earlier_tokens=sum(entries[each].tokens for each in earlier),
        )

    async def task(self, who: Principal, summary: RunSummary, rendered: bool) -> views.TaskView:
        """Whoever calls it has checked that the principal may see the task."""
        records = await self._runs.journal.read_abridged(summary.id, longest=None)
        drafts = await self._feed.drafts(summary.id, records)
        texts = {key: draft.text for key, draft in drafts.items()}
        items, answer = transcript(summary, records, texts, in_full=who.sees_all)
        settings = self._configuration().settings
        view = views.TaskView(
            **asdict(run_info(summary, self._runs)),
            text=asked(summary, records),
            items=items,
            answer=answer,
            requests=holding_up(summary, self._runs),
            files=files_of(records),
            can_resend=can_resend(summary) and who.role in ops.ResendMessage.roles,
            holdup=holdups.holdup(records, drafts, settings, time.time()) if summary.is_live else None,
        )
        return await asyncio.to_thread(rendering.task, view) if rendered else view

    async def tokens_by_task(self, who: Principal, conversation: str) -> dict[str, int]:
        try:
            entries = await self._conversations.tasks(who, conversation) if conversation else {}
        except NotFound:  # A line may be about to begin it.
            return {}
        live = self._runs.live
        return {id: live[id].usage.total_tokens if id in live else each.tokens for id, each in entries.items()}


def can_resend(task: RunSummary) -> bool:
    return task.workflow == CONVERSATION and not task.is_live and task.status != "completed"


def _conversation_info(stored: Conversation) -> views.ConversationInfo:
    return views.ConversationInfo(stored.id, stored.owner, stored.title, timestamp(stored.at))
