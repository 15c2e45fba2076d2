"""The `notify` step, with which a workflow sends a message of its own."""

from agentd.base.effects import Notify, Quoted
from agentd.base.values import Json, as_text
from agentd.config.fields import required, setting
from agentd.workflow.context import Context
from agentd.workflow.fields import TextTemplate
from agentd.workflow.step import Step, step_kind
from agentd.workflow.templates import Lookup, Scope, Template


@step_kind("notify")
class SendMessage(Step):
    """Sends a message to each channel that takes this workflow's `message` events. Outputs `{channels}`, their number.

    It ends once the message is saved in the outbox. What a template fills in, but for `config`, cannot mention or link
    anyone.
    """

    text: TextTemplate = required("The message, as plain text.")
    title: TextTemplate = setting("", "Its title. By default, the workflow's name.")

    reaches_outside = True

    async def run(self, cx: Context, scope: Scope) -> Json:
        return await cx.inline(Notify(_by_author(self.title, scope), _by_author(self.text, scope)))


def _by_author(template: Template, scope: Scope) -> tuple[str | Quoted, ...]:
    """The text, with all that the operator did not write marked. Neighbours are joined, so none hides half a link."""
    pieces: list[str | Quoted] = []
    for part in template.parts:
        if isinstance(part, str):
            pieces.append(part)
            continue
        text = as_text(part.evaluate(scope)) if isinstance(part, Lookup) else template.text(scope)
        if isinstance(part, Lookup) and part.path[0] == "config":
            pieces.append(text)
        elif pieces and isinstance(before := pieces[-1], Quoted):
            pieces[-1] = Quoted(before.text + text)
        else:
            pieces.append(Quoted(text))
    return tuple(pieces)
