"""Results as Markdown, with the versions and hardware that produced them."""

import os
import platform
import re
from collections.abc import Sequence
from pathlib import Path

import psutil

from benchmarks.contestants import AGENTD, REPORTED_PACKAGES, Contestant
from benchmarks.measure import Result


def table(results: Sequence[Result]) -> str:
    header = ["| Figure (median) | agentd | Peers | Ratio to best peer | Target | Result |"]
    return "\n".join([*header, "|---|--:|---|--:|--:|---|", *map(_row, results)])


def conditions(contestants: Sequence[Contestant]) -> str:
    lines = [f"- {_hardware()}; {platform.system()}; Python {platform.python_version()}"]
    for contestant in contestants:
        versions = contestant.versions()
        if packages := [f"{name} {versions[name]}" for name in REPORTED_PACKAGES if name in versions]:
            lines.append(f"- {', '.join(packages)}")
    return "\n".join(lines)


def rounded(number: float) -> str:
    return f"{number:,.{0 if number >= 100 else 1 if number >= 2 else 3}f}"


def _row(result: Result) -> str:
    figure = result.figure
    shown = {who: rounded(median) for who, median in result.medians.items()}
    sign = ">=" if figure.is_gain else "<="
    cells = [
        f"{figure.title} ({figure.unit})",
        shown.get(AGENTD, "-"),
        ", ".join(f"{peer.name} {shown[peer]}" for peer in figure.peers) or "-",
        "-" if result.ratio is None else f"{result.ratio:.2f}x",
        "-" if figure.target is None else f"{sign} {figure.target:g}{'x' * bool(figure.peers)}",
        "-" if AGENTD not in shown or figure.target is None else "**missed**" if result.missed else "met",
    ]
    return f"| {' | '.join(cells)} |"


def _hardware() -> str:
    model = re.search(r"^model name\s*: (.+)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    cores = len(os.sched_getaffinity(0))
    memory = psutil.virtual_memory().total / 2**30
    return f"{model[1] if model else platform.machine()}, {cores} cores, {memory:.0f} GiB"
