"""The parts of a dry run: each stands in for one that changes the world, and shows the change instead of making it.

A dry run's store is its own, in memory. So what acts only on the store is done there, and later steps see it.
"""

from collections.abc import Awaitable, Callable

from agentd.base import effects, outcomes
from agentd.base.authorized import Authorized
from agentd.base.effects import CallPeer, CallTool, Inline, SendHttp, Wait
from agentd.base.outcomes import Done, Outcome, ToolOutput
from agentd.base.values import Json, as_text
from agentd.runtime.effects.executor import Asker, EffectExecutor, W
from agentd.runtime.effects.inline import InlineEffects
from agentd.runtime.effects.outbound import QueueNote
from agentd.runtime.notices.sender import Sender
from agentd.telemetry.log import Log
from agentd.workflow.approvals import proposal_of_request
from agentd.workflow.state import Run

NOT_MADE = "This is a dry run, so the call was not made. Go on as if it had succeeded."
_READING_METHODS = "GET", "HEAD", "OPTIONS"


def _show(log: Log, action: str, details: Json = None, **more: Json) -> None:
    """Whatever the level, and with its content, since this is what a dry run is for."""
    text = None if details is None else as_text(details)
    log.always("info", "dry_run.change", action=action, details=text, **more)


def _show_call(log: Log, run: Run, key: str, action: str, details: Json) -> None:
    """Names the step whose output is the made-up answer. An agent's output is its own, so it is not named."""
    caller = run.node(key).parent
    is_agent = caller is not None and bool(caller.transcript)
    _show(log, action, details, made_up_for=None if is_agent else key.rpartition("/")[0])


class DryExecutor(EffectExecutor):
    """Sends reads and model calls. Any other call passes the gate as usual, and is then answered here."""

    async def _call_tool(
        self, run: Run, key: str, call: CallTool, ask: Asker, log: Log, note: QueueNote | None
    ) -> Outcome:
        if not isinstance(self._authorize(run, key, call), Authorized) or self._gate.is_read_only(call):
            return await super()._call_tool(run, key, call, ask, log, note)
        _show_call(log, run, key, f"call {call.server}.{call.tool}", call.arguments)
        return ToolOutput(NOT_MADE, trusted=self._gate.is_trusted(call))

    async def _if_authorized(
        self, run: Run, key: str, effect: W, send: Callable[[Authorized[W]], Awaitable[Outcome]]
    ) -> Outcome:
        async def send_if_it_reads(authorized: Authorized[W]) -> Outcome:
            log = self.log_for(run, key)
            match effect:
                case SendHttp(method) as request if method not in _READING_METHODS:
                    _show_call(log, run, key, f"send a {method} request", proposal_of_request(request).arguments)
                    return ToolOutput(NOT_MADE, {"status": 200, "headers": {}})
                case CallPeer(peer, parts=parts):
                    _show_call(log, run, key, f"send the peer {peer} a message", parts)
                    return outcomes.PeerTask("", "completed", NOT_MADE)
            return await send(authorized)

        return await super()._if_authorized(run, key, effect, send_if_it_reads)


class DryInlineEffects(InlineEffects):
    """Shows what would change the instance. It arms no trigger, and cannot reach the real store's runs."""

    async def _settle_wait(self, run: Run, wait: Wait) -> Outcome | None:
        if isinstance(wait, effects.AskPerson) and not self._can_ask:
            action = f"ask for approval of {wait.tool}" if wait.tool else "ask a person"
            _show(self._log_of(run), action, wait.arguments if wait.tool else wait.question)
        return await super()._settle_wait(run, wait)

    async def _carry_out(self, run: Run, authorized: Authorized[Inline]) -> Outcome:
        log = self._log_of(run)
        match effect := authorized.effect:
            case effects.UseMemory("set" | "delete" as op, key, value):
                outcome = await super()._carry_out(run, authorized)
                _show(log, f"{op} {key} in memory", value)
                return outcome
            case effects.CreateArtifact():
                outcome = await super()._carry_out(run, authorized)
                _show(log, f"keep the artifact {effect.file_name}", None if effect.sensitive else effect.content)
                return outcome
            case effects.ReadArtifact(artifact_id) if await self._instance.artifacts.find(artifact_id) is None:
                return outcomes.Failure("failed", "a dry run can read only the artifacts that it made itself")
            case effects.DeleteArtifact(artifact_id):
                _show(log, f"delete the artifact {artifact_id}")
                await super()._carry_out(run, authorized)
                return Done({"found": True})
            case effects.SendSignal(name, payload, target):
                _show(log, f"send the signal {name}" + (f" to the run {target}" if target else ""), payload)
                if target and await self._is_elsewhere(target):
                    return Done({"runs": [target]})
            case effects.Emit(_, note, value):
                _show(log, "emit an event", {"note": note, "value": value})
            case effects.CancelRun(target) if await self._is_elsewhere(target):
                _show(log, f"cancel the run {target}")
                return Done({"cancelled": True})
            case effects.RetryRun(target) if await self._is_elsewhere(target):
                _show(log, f"retry the run {target}")
                return Done(True)
            case effects.DefineWorkflow(definition):
                try:
                    defined = self._instance.registry.define(effect).workflow
                except ValueError as error:
                    return outcomes.Failure("failed", str(error))
                _show(log, f"define the workflow {defined.name}", definition)
                return Done({"manual": defined.manual_start is not None})
        return await super()._carry_out(run, authorized)

    async def _is_elsewhere(self, run_id: str) -> bool:
        return await self._runs.journal.summary(run_id) is None

    def _log_of(self, run: Run) -> Log:
        return self._instance.log.bind(run_id=run.id)


class DrySender(Sender):
    """Shows each message as its channel would get it."""

    def _tend(self, now: float, hurry: bool) -> list[float]:
        for line, queue in self._served():
            while queue.waiting:
                message, batch = self._renderer.render(queue.next_batch(now, hurry=True), line.channel.room, now)
                _show(self._log, f"tell {line.channel.name}", {"title": message.title, "text": message.body})
                queue.sent(batch, now)
        return []
