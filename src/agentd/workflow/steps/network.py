"""Steps that face other systems: the `webhook` and `a2a` starts, and messages to other agents."""

import base64
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Annotated, Literal

from pydantic import AfterValidator

from agentd.base.effects import CallPeer, SecretRef
from agentd.base.outcomes import PeerTask, ToolOutput
from agentd.base.values import Json
from agentd.config.fields import Many, RateField, Section, Word, required, setting
from agentd.workflow import peers
from agentd.workflow.calling import names_from, rendered_once
from agentd.workflow.cel import Expression
from agentd.workflow.context import Context, StepFailed
from agentd.workflow.fields import AnyTemplate, Key, TextTemplate, expression, template, with_contract
from agentd.workflow.step import Mention, step_kind
from agentd.workflow.steps.calls import Calling, Method
from agentd.workflow.steps.starts import Start
from agentd.workflow.templates import Scope, Template


def _path(path: str) -> str:
    if not re.fullmatch(r"(/[\w.~@:+-]*)+", path):
        raise ValueError(f"{path!r} is not a path. Write it like /hooks/github.")
    return path.rstrip("/") or "/"


def standard_key(secret: str) -> bytes:
    """The key in a secret of Standard Webhooks. Raises `ValueError`."""
    text = secret.strip().removeprefix("whsec_").rstrip("=")
    with suppress(ValueError):
        if key := base64.b64decode(text + "=" * (-len(text) % 4), validate=True):
            return key
    raise ValueError("is not a signing secret of Standard Webhooks, which is whsec_ and then base64.")


class Hmac(Section):
    """How a webhook's signature is checked."""

    secret: Key = required("The shared key, as `{{secret:NAME}}`.")
    header: str = setting("X-Hub-Signature-256", "Holds the body's HMAC-SHA256, in hex or base64.")
    prefix: str | None = setting(None, "What comes before it there. By default, `sha256=` or nothing.")


class Auth(Section):
    """How a webhook's sender proves who it is. Set one, and give its secret as `{{secret:NAME}}`."""

    github: Key | None = setting(None, "The secret of a GitHub webhook, given as `{{secret:NAME}}` like all of these.")
    gitlab: Key | None = setting(None, "Or GitLab's secret token or signing token.")
    slack: Key | None = setting(None, "Or a Slack app's signing secret.")
    stripe: Key | None = setting(None, "Or a Stripe endpoint's signing secret.")
    standard: Key | None = setting(None, "Or the `whsec_` secret of a sender that follows Standard Webhooks.")
    hmac: Hmac | None = setting(None, "Or any other sender signs each body.")
    bearer: Key | None = setting(None, "Or sends this token.")

    def secrets(self) -> Iterator[tuple[tuple[str, ...], Template]]:
        """Each secret that is set, with its place in this section."""
        for name, value in self:
            if isinstance(value, Hmac):
                yield (name, "secret"), value.secret
            elif value is not None:
                yield (name,), value

    @property
    def scheme(self) -> str:
        """The name of the key that is set."""
        place, _ = next(self.secrets())
        return place[0]

    @property
    def reference(self) -> str:
        """The reference by which its secret's value is found."""
        _, key = next(self.secrets())
        hole = key.holes[0]
        assert isinstance(hole, SecretRef)
        return hole.reference

    def check_secret(self, values: Mapping[str, str]) -> None:
        """Raises `ValueError` if the secret's value, among these, could verify nothing."""
        if not (secret := values[self.reference]):
            raise ValueError("is empty.")
        if self.standard or (self.gitlab and secret.startswith("whsec_")):
            standard_key(secret)


@step_kind("webhook")
class Webhook(Start):
    """Fires for a request to `webhooks.listen`. Payload: `{body, headers, query}`.

    A JSON or form body is parsed. Headers are in lower case, less those that hold credentials. A delivery fires
    once, by its sender's own id, its `Idempotency-Key`, or `dedupe`.
    """

    path: Annotated[str, AfterValidator(_path)] = required("Its path, such as `/hooks/github`.")
    methods: Many[Method] = setting("POST", "The methods that it answers.", min_length=1)
    auth: Auth | None = setting(None, "How a sender proves itself. It is required off loopback.")
    rate: RateField | None = setting(None, "Such as `10/1s`. Requests that would start a run beyond it get 429.")
    respond: Literal["async", "sync"] = setting(
        "async", "`async` answers once the run is recorded, and `sync` once it has ended."
    )
    status: Literal[200, 201, 202, 204] = setting(202, "The status with which `async` answers.")
    filter: Annotated[Expression, *expression("payload", "body", "headers", "query")] | None = setting(
        None, "Which requests count. It sees `payload`, and its fields by name."
    )
    dedupe: Annotated[Template, *template("payload", "body", "headers", "query")] | None = setting(
        None, "A delivery's id, such as `{{body.id}}`. Each id fires once. It sees what `filter` does."
    )

    @property
    def topic(self) -> str:
        return self.path

    def sealed(self) -> Iterator[tuple[tuple[str, ...], Template]]:
        if self.auth:
            yield from ((("auth", *place), key) for place, key in self.auth.secrets())

    def problems(self) -> Iterator[tuple[str, str]]:
        yield from super().problems()
        if self.auth and len(list(self.sealed())) != 1:
            yield "auth", f"needs exactly one of {', '.join(Auth.model_fields)}."
        elif self.auth and self.rate and (self.auth.github or self.auth.gitlab):
            why = f"{self.auth.scheme} does not send a refused one again"
            yield "rate", f"would lose deliveries, since {why}. Set concurrency.max_runs, and the rest will queue."
        if "status" in self.model_fields_set and (self.respond == "sync" or (self.auth and self.auth.slack)):
            yield "status", "would do nothing with respond: sync, or for Slack, which takes only 200."
        if self.dedupe and not self.dedupe.holes:
            yield "dedupe", "is the same for every delivery, so only one would ever fire. Write it like {{body.id}}."


@step_kind("a2a")
class Command(Start):
    """Fires for [a command of your own](a2a.md#commands-of-your-own) that comes to `a2a.listen`. Its run is a task.

    Payload: `{command, args, text, parts, principal}`.
    """

    command: str = setting("", "The command's `op`. Without one, it takes each plain message, in place of a turn.")
    roles: Many[Literal["operator", "user", "agent"]] | None = setting(
        None, "Who may send it, beside operators. By default, the principals whose `grants` hold this workflow."
    )

    @property
    def topic(self) -> str:
        return self.command

    def problems(self) -> Iterator[tuple[str, str]]:
        yield from super().problems()
        if self.command and not re.fullmatch(r"\w[\w.:-]{0,63}", self.command):
            yield "command", "is not a command's name. Use up to 64 letters, digits, _, -, : and dots."


class ToPeer(Calling):
    """The base of the steps that send a peer a message."""

    reaches_outside = True

    idempotency: bool = setting(
        False, "A step's `retry` keeps the message's id, as a resume does, so a task that failed is not tried anew."
    )

    def key(self, cx: Context) -> str:
        return cx.idempotency_key if self.idempotency else cx.key_for(cx.node.key)


@step_kind("a2a.delegate")
class Delegate(ToPeer):
    """Gives a peer a task, waits for it, and outputs its answer. A question from the peer goes to a person."""

    peer: Word = required("One of `a2a.peers`.")
    objective: TextTemplate = required("The task.")
    output_contract: AnyTemplate | None = setting(None, "What the answer should be like, in words.")

    async def run(self, cx: Context, scope: Scope) -> Json:
        text = with_contract(self.objective, self.output_contract, scope)
        call = CallPeer(self.peer, "send", self.key(cx), ({"text": text},))
        output = _answered(self.peer, await peers.delegate(cx, "send", call, self.replay_policy))
        return output.structured

    def mentions(self) -> Iterator[Mention]:
        yield ("peer",), "peer", self.peer


@step_kind("a2a.send")
class Send(ToPeer):
    """Sends a peer a message, and does not wait for its task. Outputs `{task, output}`.

    A peer that answers at once, as agentd does to a command, gives an `output` and no `task`.
    """

    to: Word = required("One of `a2a.peers`.")
    parts: AnyTemplate = required("One part or a list. Each is text, `{text}`, `{data}`, or other data.")
    context: TextTemplate = setting("", "The conversation to send it in. By default, a new one.")

    async def run(self, cx: Context, scope: Scope) -> Json:
        given = rendered_once(cx, "parts", self.parts, scope)
        if not (parts := tuple(map(_part, given if isinstance(given, list) else [given]))):
            raise StepFailed("parts is empty")
        call = CallPeer(self.to, "send", self.key(cx), parts, context=self.context.text(scope))
        task = await peers.send(cx, names_from("send"), call, self.replay_policy)
        output = _answered(self.to, peers.output_of(task) if isinstance(task, PeerTask) else task)
        return {"task": getattr(task, "id", "") or None, "output": output.structured}

    def mentions(self) -> Iterator[Mention]:
        yield ("to",), "peer", self.to


def _part(value: Json) -> Json:
    match value:
        case str():
            return {"text": value}
        case {"text": str()} | {"data": _} if len(value) == 1:
            return value
    return {"data": value}


def _answered(peer: str, output: ToolOutput) -> ToolOutput:
    if output.error:
        what = f"{peer} gave no answer" if output.error == "unknown" else peer
        raise StepFailed(f"{what}: {output.text}")
    return output
