"""The command: choose figures, install their contestants, measure, report.

Exits 0 if every target is met, 1 if one is missed, and 2 if something could not be measured.
"""

import argparse
import sys
import traceback
from pathlib import Path

from benchmarks import report
from benchmarks.chart import chart
from benchmarks.contestants import AGENTD
from benchmarks.errors import BenchmarkError
from benchmarks.figures import FIGURES
from benchmarks.measure import measure


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description="Measure agentd beside its peers.")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"{', '.join(FIGURES)} (default: all)")
    parser.add_argument("--rounds", type=int, help="samples for each median (default: set by each figure)")
    parser.add_argument("--peers-only", action="store_true", help="leave agentd out, and check no target")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="also draw the comparisons, as SVG")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in FIGURES]:
        parser.error(f"no figure is named {unknown[0]!r}. Pick from: {', '.join(FIGURES)}.")
    if arguments.rounds is not None and arguments.rounds < 1:
        parser.error("--rounds must be at least 1.")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    figures = [FIGURES[name] for name in arguments.names or FIGURES]
    ours = [] if arguments.peers_only else [AGENTD]
    contestants = [*ours, *dict.fromkeys(peer for figure in figures for peer in figure.peers)]
    try:
        for contestant in contestants:
            print(f"installing {contestant.name}", file=sys.stderr)
            contestant.install()
    except BenchmarkError as error:
        print(f"benchmarks: {error}", file=sys.stderr)
        return 2
    results = []
    for figure in figures:
        try:
            results.append(measure(figure, [*ours, *figure.peers], arguments.rounds or figure.rounds))
        except BenchmarkError as error:
            print(f"benchmarks: {figure.name}: {error}", file=sys.stderr)
        except Exception:  # Or one broken figure would lose half an hour of the others.
            print(f"benchmarks: {figure.name}: {traceback.format_exc()}", file=sys.stderr)
    print(report.table(results), report.conditions(contestants), sep="\n\n")
    if arguments.chart:
        arguments.chart.write_text(chart(results), encoding="utf-8")
    return 2 if len(results) < len(figures) else int(any(result.missed for result in results))


if __name__ == "__main__":
    sys.exit(main())
