"""What a model may not put in a workflow of its own. The gate, and not this, bounds its calls to servers."""

from collections.abc import Collection, Iterator

from agentd.workflow.ambient import reads_of
from agentd.workflow.definition import Workflow
from agentd.workflow.step import Step, templated

_FREE = {
    *("once", "manual", "loop", "schedule", "finish", "fail", "assert", "noop", "sleep", "mcp.tool", "tool"),
    *("agent", "think", "classify", "route", "extract", "summarize", "judge"),
    *("assign", "transform", "template", "parse", "validate", "map", "filter", "reduce", "sort", "dedupe", "chunk"),
    *("switch", "foreach", "batch", "subgraph", "iterate", "parallel", "race"),
}
_NEEDS = {
    "memory.get": "memory_get",
    "memory.list": "memory_get",
    "memory.set": "memory_set",
    "memory.delete": "memory_set",
    "memory.search": "memory_search",
    "artifact.create": "artifact_create",
    "artifact.delete": "artifact_delete",
    "mcp.resource": "resource_read",
    "wait on resource": "resource_read",
    "human": "ask_human",
    "subagent": "subagent_run",
    "subscribe": "subscribe",
    "workflow": "workflow_run",
}
"""These need the control tool that does the same. Any other kind reaches the network or other runs."""
_PRIORITIES = "low", "normal", "high"
_SUBSCRIPTION = ["subscribe", "agent", "finish"]


def may_define(workflow: Workflow, control_tools: Collection[str]) -> bool:
    is_subscription = [step.kind for step in workflow.steps.values()] == _SUBSCRIPTION
    return "workflow_define" in control_tools or (is_subscription and "subscribe" in control_tools)


def overreach(
    workflow: Workflow, control_tools: Collection[str], runs_need_approval: bool
) -> Iterator[tuple[tuple[str, ...], str]]:
    if workflow.priority == "high":
        yield ("priority",), "high is the operator's to give."
    for place, step in workflow.walk():
        kind = f"wait on {getattr(step, 'on', '')}" if step.kind == "wait" else step.kind
        if kind not in _FREE and _NEEDS.get(kind) not in control_tools:
            yield (*place, "kind"), f"{kind} is beyond what you may use."
        elif kind == "workflow" and runs_need_approval:
            yield (*place, "kind"), "running a workflow needs approval here. Use workflow_run."
        yield from (((*place, *at), "is beyond what you may use.") for at in _unheld_reads(step, control_tools))
        yield from (((*place, field), "is the operator's to give.") for field in _privileges(step, workflow))


def _unheld_reads(step: Step, control_tools: Collection[str]) -> Iterator[tuple[str, ...]]:
    """The fields that read memory or a skill, without the control tool that does."""
    if getattr(step, "skills", ()) and "skill_read" not in control_tools:
        yield ("skills",)
    if "memory_get" not in control_tools:
        yield from (at for at, value in templated(step) if any(name == "memory" for name, _ in reads_of([value])))


def _privileges(step: Step, workflow: Workflow) -> Iterator[str]:
    if _PRIORITIES.index(getattr(step, "priority", None) or "low") > _PRIORITIES.index(workflow.priority):
        yield "priority"
    if getattr(step, "model", None):
        yield "model"
    if getattr(step, "idempotency", None):  # It could be the key of another's call.
        yield "idempotency"
    if step.kind == "human" and getattr(step, "to", None):
        yield "to"
    if getattr(step, "policy", None) == "always":
        yield "policy"
    if step.idempotent:  # Either would repeat a call that was approved once.
        yield "idempotent"
    if step.on_replay == "retry":
        yield "on_replay"
    if step.cache:  # Its entries could crowd out the operator's.
        yield "cache"
