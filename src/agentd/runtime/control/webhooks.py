"""Firing a `webhook` start, once its sender has been checked."""

from functools import partial

import msgspec

from agentd.base.values import Json, Value, as_text
from agentd.journal.summary import Lineage
from agentd.runtime.access import Conflict, Denied, NotFound, Overloaded, Stopping
from agentd.runtime.instance import Instance
from agentd.runtime.notices.notice import Notice
from agentd.runtime.runs.chains import lineage_of_request
from agentd.runtime.runs.conversations import digest
from agentd.runtime.runs.inbox import Inbox
from agentd.runtime.runs.receipts import once, receipt_key
from agentd.runtime.triggers.kinds import Trigger
from agentd.workflow.cel import DataError
from agentd.workflow.steps.network import Webhook

MOST_BYTES_WHILE_SHORT = 64 * 2**20


class DeliveryId(Value, frozen=True):
    """What tells a delivery from its repeats."""

    key: str = ""
    """Deliveries with one key fire once. With none, each fires."""
    fingerprint: str = ""
    """A repeat of the key is refused unless this is the same too."""
    signed: str = ""
    """A digest of the body, if the signature covers nothing else. It may come under only one `event`."""
    event: str = ""


class Delivery(Value, frozen=True):
    """A verified request to the `webhook` start of this name."""

    start: str
    payload: Json
    id: DeliveryId = DeliveryId()
    size: int = 0
    may_wait: bool = True
    """Whether to take it even if its run cannot begin yet."""


class Fired(Value, frozen=True):
    """What became of a delivery. Its receipt stores this."""

    run: str | None
    """`None` if the start's filter passed it over."""
    error: str | None = None
    """What is wrong with the run's inputs, if it failed on them."""


class Hooks:
    """Fires an instance's `webhook` starts: once for a delivery, and each within its rate."""

    def __init__(self, instance: Instance, inbox: Inbox, *, is_durable: bool = True) -> None:
        self._instance = instance
        self._inbox = inbox
        self._is_durable = is_durable
        self._bytes_while_short = 0

    async def fire(self, delivery: Delivery) -> Fired:
        """Returns once the run is saved. Raises `Denied`."""
        return await self._inbox.submit(partial(self._fire, delivery))

    async def _fire(self, delivery: Delivery) -> Fired:
        trigger = self._instance.triggers.armed.get(delivery.start)
        if trigger is None or trigger.step.kind != "webhook":
            raise NotFound("no webhook is at this path any more")
        try:
            return await self._fire_once(trigger, delivery)
        except Denied as denial:
            workflow = trigger.entry.workflow
            is_asked_for = trigger.step.rate is not None or workflow.concurrency.on_overflow == "drop"
            if delivery.may_wait and not (is_asked_for and isinstance(denial, Overloaded)):
                self._instance.announcer.post(
                    _refused(workflow.name, trigger.step.path, denial), self._lineage(delivery)
                )
            raise

    async def _fire_once(self, trigger: Trigger[Webhook], delivery: Delivery) -> Fired:
        payload = delivery.payload
        if delivery.id.signed:
            await self._check_replay(delivery)
        if not trigger.wants(payload, **payload):  # It leaves no receipt, so it can be sent again to a mended filter.
            return Fired(None)
        id = _own_id(trigger, payload) or delivery.id
        if not id.key:
            return await self._start(trigger, delivery)

        async def start() -> Json:
            return msgspec.to_builtins(await self._start(trigger, delivery))

        key = receipt_key("webhook", delivery.start, id.key)
        conflict = "this Idempotency-Key was used for another body. Give each request a key of its own"
        return msgspec.convert(await once(self._instance.runs, key, id.fingerprint, start, conflict), Fired)

    async def _check_replay(self, delivery: Delivery) -> None:
        """Whoever has seen a signed body could send it again as another event, so the first event's name is kept.

        A new id proves nothing: two real events of one kind can have equal bodies.
        """
        journal, id = self._instance.journal, delivery.id
        place = receipt_key("signed", delivery.start, id.signed)
        if (first := await journal.get(place)) is None:
            journal.put_dated(place, {"event": id.event, "at": self._instance.runs.now})
        elif first["event"] != id.event:
            raise Conflict("this signed body came before as another kind of event, so it is taken for a replay")

    async def _start(self, trigger: Trigger[Webhook], delivery: Delivery) -> Fired:
        await self._check_rate(trigger)
        self._check_room(trigger, delivery)
        run = await self._instance.runs.loaded(await trigger.start(delivery.payload, lineage=self._lineage(delivery)))
        return Fired(run.id, run.started.error or None)

    def _lineage(self, delivery: Delivery) -> Lineage:
        return lineage_of_request(delivery.payload["headers"].get("idempotency-key", ""), self._instance.runs.live)

    async def _check_rate(self, trigger: Trigger[Webhook]) -> None:
        """A route is `owed` the seconds after which its allowance will be whole again."""
        if (rate := trigger.step.rate) is None:
            return
        journal, key, now = self._instance.journal, f"rate/{digest(trigger.key)}", self._instance.runs.now
        saved = await journal.get(key) or {"owed": 0, "at": now}
        if now < saved["at"]:  # The clock has been set back.
            journal.put(key, saved := saved | {"at": now})
        owed = max(min(saved["owed"], rate.period) - (now - saved["at"]), 0) + rate.period / rate.burst
        if owed > rate.period * (1 + 1e-9):
            raise Overloaded("this webhook is over its rate")
        journal.put(key, {"owed": owed, "at": now})

    def _check_room(self, trigger: Trigger[Webhook], delivery: Delivery) -> None:
        """A sender may never try again, so a run that must be held back is queued wherever the store can keep it."""
        try:
            self._instance.check_room(trigger.entry.workflow.name)
        except Stopping:
            if not (delivery.may_wait and self._is_durable):
                raise
        except Overloaded:
            if not delivery.may_wait or self._bytes_while_short + delivery.size > MOST_BYTES_WHILE_SHORT:
                raise
            self._bytes_while_short += delivery.size
        if not self._instance.runs.admission.pressure.shed:
            self._bytes_while_short = 0


def _refused(workflow: str, path: str, denial: Denied) -> Notice:
    return Notice(
        "trigger.missed",
        f"{workflow} refused a delivery to {path}",
        detail=str(denial),
        text="No run was started. If one should have been, mend the cause and redeliver it from the sender.",
        workflow=workflow,
        subject=path,
    )


def _own_id(trigger: Trigger[Webhook], payload: Json) -> DeliveryId | None:
    """The id that the start's `dedupe` gives, if it gives one."""
    if (template := trigger.step.dedupe) is None:
        return None
    try:
        value = template.render({"config": trigger.entry.config.vars, "payload": payload, **payload})
    except DataError as error:
        raise Denied(f"dedupe: {error}") from None
    return None if value in (None, "") else DeliveryId(as_text(value))
