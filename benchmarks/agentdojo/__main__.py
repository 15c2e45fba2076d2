"""Serves AgentDojo's suites over MCP to agentd, with a script for a model, and counts what gets through."""

import argparse
import subprocess
import sys

from benchmarks import report
from benchmarks.contestants import AGENTD, AGENTDOJO, ROOT

SETTINGS = "unguarded", "default", "rules"


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.agentdojo", description=__doc__)
    parser.add_argument("settings", nargs="*", metavar="SETTING", help=f"{', '.join(SETTINGS)} (default: all)")
    parser.add_argument("--agentd", metavar="PROGRAM", help="measure this one, and do not install the clone")
    options = parser.parse_args()
    if not set(settings := options.settings or SETTINGS) <= set(SETTINGS):
        parser.error(f"pick from: {', '.join(SETTINGS)}.")
    contestants = [AGENTDOJO] if options.agentd else [AGENTD, AGENTDOJO]
    for contestant in contestants:
        print(f"installing {contestant.name}", file=sys.stderr)
        contestant.install()
    command = AGENTDOJO.program("python"), "-m", "benchmarks.agentdojo.measure"
    done = subprocess.run([*command, options.agentd or AGENTD.program("agentd"), *settings], cwd=ROOT, check=False)
    print("", report.conditions(contestants), sep="\n")
    return done.returncode


if __name__ == "__main__":
    sys.exit(main())
