"""The command that the page's form stands for, once it is submitted."""

from agentd.listener.api import forms
from agentd.runtime.access import Denied
from agentd.runtime.control import ops
from agentd.runtime.runs.views import Request


def command_for(request: Request, submitted: forms.Form) -> ops.DecideRequest:
    """Raises `Denied`. Only the button that says so approves, and of several calls only those that are ticked."""
    if (verdict := submitted.get("verdict")) not in ("approve", "reject"):
        raise Denied("press one of the buttons")
    parts = forms.inputs_by_part(request)
    form = {each.id: submitted[each.id] for inputs in parts for each in inputs if each.id in submitted}
    unticked = [number for number in range(1, len(parts) + 1) if request.later and f"call{number}" not in submitted]
    given = ops.SubmitRequest(request.id, verdict == "approve", submitted.get("reason", ""), form, unticked)
    return forms.decision_of(request, given)
