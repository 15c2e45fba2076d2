"""Every figure, by name. A group of figures is one module here with a `FIGURES` list."""

from benchmarks.figures import agent_loop, command_line, daemon, durability

FIGURES = {figure.name: figure for group in (agent_loop, command_line, durability, daemon) for figure in group.FIGURES}
