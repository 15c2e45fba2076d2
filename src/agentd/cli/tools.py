"""`agentd tools`: what each agent may call."""

import asyncio
from typing import Any

import click

from agentd.app.inspection import inspecting, is_running
from agentd.app.loading import Loaded, load
from agentd.app.tool_report import AgentInfo, ToolInfo, agents_of
from agentd.cli import flags, project
from agentd.cli.columns import columns
from agentd.cli.invoke import complain
from agentd.cli.reporting import JSON, ReportingCommand, report

_HEADINGS = "TOOL", "HINTS", "TAGS", "APPROVAL", "WHY"


@click.command(cls=ReportingCommand, params=[*flags.all_options(), JSON])
def command(as_json: bool, **values: Any) -> int:
    """List what each agent may call, and what needs approval.

    It connects to the servers, and calls no tool.

    \b
      agentd tools             Those of ./agentd.yaml.
    """
    loaded = load(project.sources_from(values))
    agents, problems = loaded.redactor.with_stars(asyncio.run(_look(loaded)))
    report(agents, as_json, "\n\n".join(map(_in_words, agents)) or "No workflow has an agent step.")
    complain(*(f"its tools are not listed, since {problem}" for problem in problems))
    return 1 if problems or any(agent.problem for agent in agents) else 0


async def _look(loaded: Loaded) -> tuple[list[AgentInfo], list[str]]:
    async with inspecting(loaded, is_running(loaded)) as inspection:
        return agents_of(inspection), list(inspection.down.values())


def _in_words(agent: AgentInfo) -> str:
    lines = [f"It cannot start: {agent.problem}" if agent.problem else "It has no tools of a server."]
    if agent.tools:
        lines = columns([_HEADINGS, *map(_row, agent.tools)]).splitlines()
    if agent.control_tools:
        lines.append(f"Control tools, each once it is of use: {', '.join(agent.control_tools)}")
    return "\n  ".join([f"Workflow {agent.workflow}, step {agent.step}:", *lines])


def _row(tool: ToolInfo) -> tuple[str | None, ...]:
    return tool.name, ", ".join(tool.hints) or None, ", ".join(tool.tags) or None, tool.approval, "; ".join(tool.why)
