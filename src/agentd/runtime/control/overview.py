"""An instance at a glance: the command behind `agentd ps` and `agentd status`."""

from agentd.base.times import timestamp
from agentd.journal.reports import RunFilter
from agentd.runtime.control import ops
from agentd.runtime.instance import Instance
from agentd.runtime.runs.summaries import requests, run_info


async def overview(instance: Instance, since: float) -> ops.Overview:
    journal = instance.journal
    live, totals = await journal.live(), await journal.usage("workflow", since)
    latest = (await instance.runs.page(RunFilter(), 1, offset=len(live))).runs  # The unfinished come first.
    due = ((each.due_at, each.entry.workflow.name) for each in instance.triggers.armed.values())
    costs = [each.usage.cost for each in totals if each.usage.cost is not None]
    return ops.Overview(
        due=[ops.Due(name, timestamp(at)) for at, name in sorted((at, name) for at, name in due if at is not None)],
        last=run_info(latest[0], instance.runs) if latest else None,
        unfinished=len(live),
        requests=len(requests(live)),
        tokens=sum(each.usage.input_tokens + each.usage.output_tokens for each in totals),
        cost=sum(costs) if costs else None,
        unpriced_calls=sum(each.unpriced_calls for each in totals),
    )
