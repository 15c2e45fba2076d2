"""Asking a model one question, and reading an answer that must fit a schema."""

from collections.abc import Callable
from itertools import count

from agentd.base.effects import AskModel, Shape
from agentd.base.messages import Attachment, Message, System, ToolResult, User
from agentd.base.outcomes import Reply
from agentd.base.reply_text import unfenced
from agentd.base.schemas import violations
from agentd.base.values import Json, as_text, json_or_text
from agentd.workflow.agent.mending import mended
from agentd.workflow.agent.today import start_time
from agentd.workflow.context import BadAnswer, Context, StepFailed, expect

SECOND_CHANCES = 2


def schema_request(schema: Json) -> str:
    return "" if schema is None else f"\n\nGive the answer as JSON alone, fitting this schema: {as_text(schema)}"


def fitted(answer: Json, schema: Json) -> Json:
    """The answer as the schema wants it. Raises `ValueError`, with words for the model."""
    readings = [answer]
    if isinstance(answer, str):
        text = unfenced(answer)
        readings = [json_or_text(text), text]
    for reading in (*readings, mended(readings[0], schema)):
        if not violations(schema, reading):
            return reading
    raise ValueError(f"The answer does not fit the schema: {violations(schema, readings[0])}.")


def check_ending(reply: Reply) -> None:
    """Raises unless the model ended its answer by itself."""
    if reply.ending == "refused":
        raise BadAnswer("the provider refused the request", "refused", reply.message.text or None)
    if reply.ending == "cut" and not reply.message.text.strip():
        advice = "Raise intelligence.max_output_tokens or context_window, or have it think less"
        raise BadAnswer(f"the model reached its token limit before it began an answer. {advice}", "partial")
    if reply.ending == "cut":
        raise BadAnswer("the model's token limit cut the answer short", "partial", reply.message.text)


async def think(
    cx: Context,
    prompt: str,
    schema: Json,
    attachments: tuple[Attachment, ...] = (),
    *,
    system: str = "",
    check: Callable[[Json], Json] = lambda answer: answer,
    retries: int = SECOND_CHANCES,
) -> Json:
    """`check` gives an answer back, or raises `ValueError` with words for the model."""
    news: list[Message] = [System(system)] if system else []
    news.append(User(prompt + schema_request(schema), start_time(cx.run), attachments))
    shape = None if schema is None else Shape(schema)
    for turn in count(1):
        request = AskModel(tuple(news), on_overflow="fail", shape=shape)
        check_ending(reply := expect(await cx.ask(str(turn), request), Reply))
        text, calls = reply.message.text, reply.message.calls
        try:
            if calls or not text.strip() or reply.ending == "commentary":
                raise ValueError("The reply held no answer.")
            return check(text if schema is None else fitted(text, schema))
        except ValueError as error:
            if turn > retries:
                raise StepFailed(f"no usable answer in {turn} {'tries' if turn > 1 else 'try'}. {error}") from None
            no_tools = [ToolResult(call.id, "You have no tools. Answer in text.", True) for call in calls]
            news = [*no_tools] or [User(f"{error} Answer again.")]
    raise AssertionError
