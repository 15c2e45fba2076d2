"""Every figure, by name. A group of figures is one module here with a `FIGURES` list."""

from benchmarks.figures import agent_loop, command_line, daemon, durability, init, reflex, serving, subagent

_GROUPS = agent_loop, command_line, durability, daemon, serving, subagent, reflex, init
FIGURES = {figure.name: figure for group in _GROUPS for figure in group.FIGURES}
