"""What a client is told when it signs in: who it is, what it may do, and what the agent offers."""

from agentd.base.version import __version__
from agentd.listener.api import forms
from agentd.runtime.access import TASK_READERS, Principal
from agentd.runtime.control import ops
from agentd.runtime.control.ports import Engine
from agentd.workflow.definition import Workflow


def session_of(engine: Engine, who: Principal) -> ops.SessionInfo:
    settings, registry = engine.configuration().settings, engine.runs.registry
    offered = registry.workflows if who.role == "operator" else registry.manual
    workflows = [each.workflow for name, each in offered.items() if who.may_run(name)]
    may = [op for op, roles in ops.PERMISSIONS.items() if who.role in roles]
    if who.is_paired and ops.Pair.op in may:
        may.remove(ops.Pair.op)
    skills = registry.skills.by_name.values() if who.role in TASK_READERS else ()
    return ops.SessionInfo(
        principal=who.name,
        role=who.role,
        may=may,
        agent=settings.agent.name or "agentd",
        version=__version__,
        model=settings.intelligence.model if who.sees_all else None,
        converses=registry.conversation is not None,
        web=settings.interface.enabled,
        debug=settings.interface.debug and who.role in TASK_READERS,
        pairing=settings.interface.pairing.enabled,
        workflows=list(map(_workflow_info, workflows)),
        skills=[ops.SkillInfo(each.name, each.description) for each in skills],
    )


def _workflow_info(workflow: Workflow) -> ops.WorkflowInfo:
    schema = workflow.inputs.schema_
    return ops.WorkflowInfo(workflow.name, workflow.description, schema, forms.workflow_inputs(schema))
