"""Long runs: `python -m tests.simulation --count N [--seed S]`."""

import argparse
import sys
import traceback

from tests.simulation.crashes import simulate
from tests.simulation.faults import simulate_faults

parser = argparse.ArgumentParser(prog="python -m tests.simulation")
parser.add_argument("--count", type=int, default=100, help="how many seeds to try")
parser.add_argument("--seed", type=int, default=0, help="the first seed")
arguments = parser.parse_args()

crashes = faults = 0
for seed in range(arguments.seed, arguments.seed + arguments.count):
    try:
        crashes += simulate(seed)
        faults += simulate_faults(seed)
    except Exception:
        traceback.print_exc()
        sys.exit(f"Seed {seed} failed. To repeat it: python -m tests.simulation --count 1 --seed {seed}")
print(f"{arguments.count:,} seeds survived {crashes:,} crashes and {faults:,} faults.")
