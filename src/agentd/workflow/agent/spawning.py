"""How a subagent's order becomes an agent loop."""

from agentd.workflow.agent.acceptance import Acceptance
from agentd.workflow.agent.loop import Agent, Brief
from agentd.workflow.agent.subagents import Order, for_subagent
from agentd.workflow.calling import ReplayPolicy
from agentd.workflow.context import Context


def agent_for(cx: Context, order: Order) -> Agent:
    replay_policy = ReplayPolicy(order.idempotent, order.on_replay)
    tools = for_subagent(order.control_tools)
    brief = Brief(order.instruction, order.payload, order.grant, tools, replay_policy, order.attachments, order.system)
    return Agent(cx, brief, Acceptance(cx, {}, order.schema, None, replay_policy))
