"""Every figure, by name. A group of figures is one module here with a `FIGURES` list."""

from benchmarks.figures import agent_loop, command_line

FIGURES = {figure.name: figure for group in (agent_loop, command_line) for figure in group.FIGURES}
