"""Whether an agent's answer stands: it must fit its schema, and a tool may have to confirm it."""

from agentd.base.effects import CallTool, Shape
from agentd.base.text import abridge
from agentd.base.values import Json
from agentd.workflow.agent.thinking import SECOND_CHANCES, fitted
from agentd.workflow.calling import ReplayPolicy, arguments_from, call_tool, value_of
from agentd.workflow.cel import DataError
from agentd.workflow.context import BadAnswer, Context
from agentd.workflow.definition import Verify
from agentd.workflow.templates import Scope

_LONGEST_EVIDENCE = 4000


class Acceptance:
    """The checks that an agent's answer must pass: its schema, and its `verify` call."""

    def __init__(
        self, cx: Context, scope: Scope, schema: Json, verify: Verify | None, replay_policy: ReplayPolicy
    ) -> None:
        self.schema = schema
        self._cx = cx
        self._scope = scope
        self._verify = verify
        self._replay_policy = replay_policy
        self._misfits = 0
        self._misses = 0
        self._failed_checks = 0

    def forgive(self) -> None:
        """Gives the model all of its chances again."""
        self._misfits = self._misses = 0

    def shape(self, has_used_tools: bool) -> Shape | None:
        """For the next model call. Once an answer has missed the schema, only another answer is wanted.

        That is not so before any tool has been used, when to demand an answer would be to have one made up.
        """
        return None if self.schema is None else Shape(self.schema, is_due=self._misfits > 0 and has_used_tools)

    @property
    def is_verified(self) -> bool:
        return self._verify is not None

    async def accept(self, answer: Json) -> Json:
        """Returns the output. Raises `ValueError` to send it back to the model, and `BadAnswer` to give up."""
        try:
            output = answer if self.schema is None else fitted(answer, self.schema)
        except ValueError as error:
            self._misfits += 1
            if self._misfits > SECOND_CHANCES:
                raise BadAnswer(f"no usable answer in {self._misfits} tries. {error}") from None
            raise
        self._misfits = 0
        if self._verify and (miss := await self._miss(self._verify, {**self._scope, "output": output})):
            self._misses += 1
            self._failed_checks += 1
            summary, evidence = miss
            if self._misses > self._verify.retries:
                raise BadAnswer(f"the check failed {self._misses} times: {summary}", "unverified", output)
            raise ValueError(f"You are not done: {summary}. Fix that, then answer again. It returned:\n{evidence}")
        return output

    async def _miss(self, verify: Verify, scope: Scope) -> tuple[str, str] | None:
        cx, name, config = self._cx, f"verify{self._failed_checks + 1}", self._cx.run.config
        key = cx.key_for(f"{cx.node.key}/{name}")
        arguments = arguments_from(cx, name, verify.args, scope)
        call = CallTool(verify.server, verify.tool, arguments, key, config.grant, chosen=config.by_model)
        output = await call_tool(cx, name, call, self._replay_policy)
        tool, evidence = f"{verify.server}.{verify.tool}", abridge(output.text, _LONGEST_EVIDENCE)
        if output.error:
            return f"{tool} did not succeed", evidence
        try:
            if verify.expect and not verify.expect.holds({**scope, "result": value_of(output)}):
                return f"{verify.expect} is false of what {tool} returned", evidence
        except DataError as error:
            return f"what {tool} returned cannot be checked: {error}", evidence
        return None
