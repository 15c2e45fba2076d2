"""Carries out the commands that `ops` declares, for `agentd runs` and for the listener."""

import asyncio
import getpass
import os
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, assert_never, cast

import msgspec
from msgspec.structs import asdict, replace

from agentd.base.attachments import attachments_in
from agentd.base.effects import Approvable, AskPerson, StartRun
from agentd.base.errors import suggest
from agentd.base.events import Resolved, Signalled, Steered, StepStarted
from agentd.base.messages import Attachment
from agentd.base.text import clip
from agentd.base.values import Json
from agentd.base.version import __version__
from agentd.journal.journal import Journal
from agentd.journal.reports import RunFilter
from agentd.journal.summary import Lineage, RunSummary
from agentd.runtime.access import Denied, Forbidden, NotFound, Principal
from agentd.runtime.control import artifacts, audit, decisions, memory, ops
from agentd.runtime.control.overview import overview
from agentd.runtime.control.retry_command import retry_listed, retry_matching, retry_one
from agentd.runtime.control.run_filters import filter_of, time_in
from agentd.runtime.instance import Instance
from agentd.runtime.runs.job_starts import start_once
from agentd.runtime.runs.summaries import holding_up, outage_info, requests, run_info, usage_info
from agentd.runtime.runs.views import Progress, Request, RunInfo, UsageInfo
from agentd.runtime.settings.invocation import Invocation
from agentd.runtime.settings.root import check_name
from agentd.workflow.cel import DataError
from agentd.workflow.node import SUBAGENT_KINDS, Node
from agentd.workflow.state import Run

Write = Callable[[Callable[[], Awaitable[Json]]], Awaitable[Json]]
"""Runs a change in the supervisor's loop, and returns once it is saved."""

_SEARCHED_FOR_A_HINT = 50


@dataclass(frozen=True)
class Controls:
    """What only a running supervisor can do."""

    drain: Callable[[], None]
    reload: Callable[[], Awaitable[None]]
    unreadiness: Callable[[], str | None]
    objection: Callable[[Run, Approvable], str | None]
    """Why the gate would refuse a call of that run, if it would."""


def operator() -> str:
    """Who is at this terminal, for the journal."""
    try:
        return f"operator {getpass.getuser()}"
    except (KeyError, OSError):
        return f"operator {os.getuid()}"


def read_attachments(files: list[Json]) -> tuple[Attachment, ...]:
    try:
        return attachments_in(files)
    except ValueError as error:
        raise Denied(str(error)) from None


class Commands:
    """The commands of one instance, as its control socket offers them. One that cannot be done raises `Denied`."""

    offered: ClassVar = ops.ON_SOCKET

    def __init__(self, instance: Instance, write: Write, controls: Controls | None) -> None:
        self._instance = instance
        self._runs = instance.runs
        self._write = write
        self._controls = controls
        self.is_of_a_fleet = instance.journal.is_shared

    async def execute(self, op: str, arguments: dict[str, Json], who: Principal, message: str = "") -> Json:
        """Takes a command as it arrived, and gives its result as JSON.

        A change that a `message` asks for is made once, however often that message is sent. With other
        arguments, it is refused.
        """
        if op not in self.offered:
            raise Denied(f"there is no command {clip(op, 100)!r}. {suggest(op, self.offered)}")
        self.offered[op].check(who)
        command = self.offered[op].from_arguments(arguments)

        async def act() -> Json:
            return msgspec.to_builtins(await self._apply(command, who))

        if command.only_reads or who.role == "observer":  # An observer writes nothing, not even a receipt.
            await self._instance.catch_up()
            return await act()
        once = partial(self._instance.once, (who.name, op, message), command.essence(), act) if message else None
        result = await self._write(once or act)
        if isinstance(command, ops.Reload):  # It needs the loop, and so cannot be part of the change.
            await asyncio.shield(self._running().reload())
        return result

    async def _apply(self, command: ops.Command[ops.R], who: Principal) -> ops.R:
        result = await self._dispatch(command, who)
        if isinstance(command, ops.Change) and command.is_audited and not command.only_reads:
            audit.record(self._instance, command, who)
        return cast(ops.R, result)

    async def _dispatch(self, offered: ops.Command[Any], who: Principal) -> object:
        match command := cast(ops.SharedCommand | ops.SocketCommand, offered):
            case ops.GetStatus():
                return command.returns(await self._status())
            case ops.GetOverview(since):
                return command.returns(await overview(self._instance, since))
            case ops.Pause() | ops.Resume():
                self._instance.pause(isinstance(command, ops.Pause))
                return command.returns(ops.Paused(self._instance.is_paused))
            case ops.Drain():
                self._running().drain()
                return command.returns(ops.Draining(replica_only=self.is_of_a_fleet))
            case ops.Reload():
                self._running()
                return command.returns(ops.Reloaded(replica_only=self.is_of_a_fleet))
            case ops.ListRuns():
                return command.returns(await self._list(command))
            case ops.SumUsage():
                return command.returns(await self._usage(command))
            case ops.GetRun():
                return command.returns(await self._get(who, command))
            case ops.GetProgress(run):
                return command.returns(await self._progress(who, run))
            case ops.StartRun(name, inputs):
                return command.returns(ops.Started(await self.start(who, name, inputs, Lineage())))
            case ops.StartRunOnce():
                return command.returns(await self._start_once(who, command))
            case ops.SendSignal(name, run, payload):
                return command.returns(await self._signal(who, name, run, payload))
            case ops.CancelRun(run):
                return command.returns(await self._cancel(who, run))
            case ops.RetryRuns():
                return command.returns(await self._retry(who, command))
            case ops.ListRequests():
                return command.returns(await self._pending(who))
            case ops.DecideRequest():
                return command.returns(await self._decide(who, command))
            case ops.GetLink(id):
                return command.returns(await self._link(who, id))
            case ops.ListMemory(prefix):
                return command.returns(await memory.keys(self._instance, prefix))
            case ops.GetMemory(key):
                return command.returns(await memory.recall(self._instance, key))
            case ops.SearchMemory():
                return command.returns(await memory.search(self._instance, command))
            case ops.SetMemory():
                return command.returns(await memory.remember(self._instance, command, who))
            case ops.DeleteMemory(key):
                return command.returns(await memory.forget(self._instance, key))
            case ops.ListArtifacts(run, limit):
                return command.returns((await self._instance.artifacts.listed(run))[:limit])
            case ops.GetArtifact(id):
                return command.returns(await artifacts.download(self._instance.artifacts, id, who))
            case ops.DeleteArtifact(id):
                return command.returns(await artifacts.delete(self._instance.artifacts, id))
            case ops.LendState():
                found = {prefix: await self._runs.journal.items(prefix) for prefix in ("memory/", "budget")}
                return command.returns({prefix + key: it for prefix in found for key, it in found[prefix].items()})
            case ops.ChargeBudget(spent):
                for workflow, usage in spent.items():
                    self._instance.budget.charge(workflow, usage, self._runs.now)
                return command.returns(spent)
            case ops.TellSubagent(run, key, message):
                return command.returns(await self._tell_subagent(who, run, key, message))
            case ops.KillSubagent(run, key):
                return command.returns(await self._kill_subagent(who, run, key))
            case _:
                assert_never(command)

    def requests(self) -> list[Request]:
        """The requests that can be decided here. `request.list` also has those of other jobs on the store."""
        return requests(self._runs.live.values())

    async def summary(self, who: Principal, run: str, journal: Journal | None = None) -> RunSummary:
        journal = journal or self._runs.journal
        if (summary := await journal.summary(run)) and who.sees(summary.lineage.owner):
            return summary
        hint = _completions(run, await _latest_ids(journal)) if who.sees_all else ""
        raise NotFound(f"no run has the id {clip(run, 200)!r}" + (f". {hint}" if hint else ""))

    async def _status(self) -> ops.Status:
        runs, trouble = self._runs, self._running().unreadiness()
        return ops.Status(
            version=__version__,
            ready=trouble is None,
            reason=trouble,
            paused=self._instance.is_paused,
            generation=runs.journal.generation,
            runs=runs.census(),
            requests=len(runs.waiters.topics("person")),
            outages=list(map(outage_info, self._instance.outages.values())),
            commands=await audit.latest(self._instance),
            job=runs.job or None,
            failing_channels=[each.in_words() for each in self._instance.announcer.outbox.failing()],
        )

    async def _list(self, query: ops.ListRuns) -> list[RunInfo]:
        journal = self._journal(query.generation)
        page = await self._runs.page(filter_of(query), query.limit, offset=query.offset, journal=journal)
        return [run_info(each, self._runs) for each in page.runs]

    async def _usage(self, query: ops.SumUsage) -> list[UsageInfo]:
        totals = await self._journal(query.generation).usage(query.by, time_in("since", query.since))
        return list(map(usage_info, totals))

    async def _get(self, who: Principal, query: ops.GetRun) -> ops.RunRecords:
        journal = self._journal(query.generation)
        info = run_info(await self.summary(who, query.run, journal), self._runs)
        records = await (journal.read_abridged if query.abridged else journal.read)(query.run)
        return ops.RunRecords(info, records[query.after :])

    async def _progress(self, who: Principal, run: str) -> Progress:
        summary, ended = await self.summary(who, run), await self._runs.outcome_of(run)
        return Progress(
            **asdict(run_info(summary, self._runs)),
            trigger=summary.lineage.trigger,
            requests=holding_up(summary, self._runs),
            output=ended.output if ended else None,
        )

    async def _pending(self, who: Principal) -> list[Request]:
        return requests(
            summary for summary in await self._runs.journal.live() if who.sees_requests_of(summary.lineage.owner)
        )

    async def _decide(self, who: Principal, given: ops.DecideRequest) -> ops.Verdict:
        run, key, request = await self._request(who, given.id)
        if request.tool is not None:
            who.check(*ops.APPROVE_TOOL)
        objection = partial(self._objection, await self._runs.loaded(run))
        decision = decisions.decision_for(request, given, str(who), objection)
        decision = replace(decision, by_agent=who.role == "agent")
        await self._runs.post(run, Resolved(key, decision))
        return decisions.verdict_of(given.id, run, request, decision)

    def _objection(self, run: Run, call: Approvable) -> str | None:
        """Why a corrected call would be refused. With no supervisor there is no gate to ask, until the run resumes."""
        if isinstance(call, StartRun) and (entry := self._runs.registry.workflows.get(call.workflow)):
            try:
                entry.workflow.started_by_hand(call.inputs, "", entry.config.vars)
            except DataError as error:
                return str(error)
        return self._controls.objection(run, self._runs.redactor.with_markers(call)) if self._controls else None

    async def _link(self, who: Principal, id: str) -> ops.Link:
        self._running()
        if (url := self._instance.links.url(*await self._request(who, id))) is None:
            raise Denied("a request has a link only with interface.public_url")
        return ops.Link(url)

    async def start(self, who: Principal, name: str, inputs: Json, lineage: Lineage) -> str:
        if not who.may_run(name):
            raise Forbidden(f"{who.name} was not granted the workflow {clip(name, 100)!r}")
        if who.role != "operator" and name not in self._runs.registry.manual:
            raise NotFound(f"no workflow with a manual start is named {clip(name, 100)!r}")
        inputs = {} if inputs is None else inputs
        return await self._runs.start_by_hand(name, inputs, str(who), lineage, provenance=who.provenance)

    async def _start_once(self, who: Principal, command: ops.StartRunOnce) -> ops.Started:
        try:
            check_name(command.id)
        except ValueError as error:
            raise Denied(clip(str(error), 300)) from None
        invocation = Invocation(
            workflow=command.name,
            inputs=command.inputs or {},
            has_foreign_inputs=command.untrusted,
            attachments=read_attachments(command.attachments),
        )
        await start_once(self._runs, command.id, invocation, str(who), Lineage(trigger=who.name))
        return ops.Started(command.id)

    async def _signal(self, who: Principal, name: str, run: str | None, payload: Json) -> ops.Reached:
        triggers = self._instance.triggers
        reached = await triggers.signal(Signalled(name, str(who), payload, provenance=who.provenance), run, Lineage())
        if not reached and not triggers.listening("signal", name):
            raise Denied(f"nothing waits for the signal {name!r}. To keep it for a run that will, give --run")
        return ops.Reached(reached)

    async def _cancel(self, who: Principal, run: str) -> ops.Cancelled:
        summary = await self.summary(who, run)
        if not await self._runs.cancel(run, f"cancelled by {who}"):
            raise Denied(f"the run {run} is {summary.status}, and not under way here")
        return ops.Cancelled(run)

    async def _retry(self, who: Principal, command: ops.RetryRuns) -> ops.Retries:
        wanted = filter_of(command)
        if [command.run is not None, bool(command.runs), wanted != RunFilter()].count(True) != 1:
            raise Denied("give either a run, or filters such as --since 12h")
        if command.runs:
            summaries = [await self.summary(who, each) for each in command.runs]
            return await retry_listed(self._runs, summaries, command, str(who))
        if command.run is None:
            return await retry_matching(self._runs, wanted, command, str(who))
        return await retry_one(self._runs, await self.summary(who, command.run), command, str(who))

    async def _tell_subagent(self, who: Principal, run: str, key: str, message: str) -> ops.SubagentKey:
        if not (await self._subagent(run, key)).is_warm:
            raise Denied("only a warm subagent takes messages")
        if not message.strip():
            raise Denied("the message is empty")
        await self._runs.post(run, Steered(key, str(who), message))
        return ops.SubagentKey(run, key)

    async def _kill_subagent(self, who: Principal, run: str, key: str) -> ops.SubagentKey:
        await self._subagent(run, key)
        await self._runs.post(run, Steered(key, str(who)))
        return ops.SubagentKey(run, key)

    def _running(self) -> Controls:
        if self._controls is None:
            raise Denied("no supervisor is running")
        return self._controls

    def _journal(self, generation: int | None) -> Journal:
        journal = self._runs.journal
        if generation is not None and not 1 <= generation <= journal.generation:
            raise Denied(f"the generations run from 1 to {journal.generation}")
        return journal if generation is None else journal.at_generation(generation)

    async def _request(self, who: Principal, id: str) -> tuple[str, str, AskPerson]:
        runs = self._runs
        for (run, key), wait in runs.waiters.on("person", id).items():
            if (
                isinstance(wait, AskPerson)
                and wait.until > runs.now
                and who.sees_requests_of(runs.live[run].lineage.owner)
            ):
                return run, key, wait
        pending = await self._pending(who)
        if its_own := [request.id for request in pending if request.run == id]:
            raise Denied(f"{id} is a run. Give the id of its request: {', '.join(its_own[:10])}")
        if who.sees_all and any(request.id == id for request in pending):
            raise Denied(f"the request {id} is another job's. Decide it once the job that holds the store has ended")
        if hint := _completions(id, (request.id for request in pending if request.id != id)):
            raise NotFound(f"no open request has the id {id!r}. {hint}")
        raise NotFound(f"no open request has the id {clip(id, 100)!r}: it may have been decided, or have expired")

    async def _subagent(self, run: str, key: str) -> Node:
        node = (await self._runs.loaded(run)).find(key) if run in self._runs.live else None
        is_live = node and isinstance(node.last, StepStarted) and node.last.kind in SUBAGENT_KINDS and not node.killed
        if not (node and is_live):
            raise NotFound(f"no subagent is at work at {clip(key, 100)!r} of the run {clip(run, 100)!r}")
        return node


def _completions(typed: str, ids: Iterable[str]) -> str:
    """A hint that names the ids which begin with what was typed.

    Part of an id is never acted on: `nightly-1`, once it is pruned, must not come to mean `nightly-10`.
    """
    whole = [each for each in ids if each.startswith(typed)]
    return f"Give the whole id: {', '.join(whole[:10])}" if typed and whole else ""


async def _latest_ids(journal: Journal) -> list[str]:
    return [each.id for each in (await journal.page(RunFilter(), _SEARCHED_FOR_A_HINT)).runs]
