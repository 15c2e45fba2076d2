"""The command: choose figures, install their contestants, measure, report.

Exits 0 if every target is met, 1 if one is missed, and 2 if something could not be measured.
"""

import argparse
import sys

from benchmarks import report
from benchmarks.contestants import AGENTD
from benchmarks.errors import BenchmarkError
from benchmarks.figures import FIGURES
from benchmarks.measure import measure


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description="Measure agentd beside its peers.")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"{', '.join(FIGURES)} (default: all)")
    parser.add_argument("--rounds", type=int, help="samples for each median (default: set by each figure)")
    parser.add_argument("--peers-only", action="store_true", help="leave agentd out, and check no target")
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
        results = [measure(each, [*ours, *each.peers], arguments.rounds or each.rounds) for each in figures]
    except BenchmarkError as error:
        print(f"benchmarks: {error}", file=sys.stderr)
        return 2
    print(report.table(results), report.conditions(contestants), sep="\n\n")
    return 1 if any(result.missed for result in results) else 0


if __name__ == "__main__":
    sys.exit(main())
