"""`python -m tests.chaos`. The seed fixes which faults come, but not where they land."""

import argparse
import shutil
import tempfile
from pathlib import Path

from tests.chaos.trial import stay_flat, take_faults

parser = argparse.ArgumentParser("python -m tests.chaos", description=__doc__)
parser.add_argument("--faults", type=int, default=1000)
parser.add_argument("--runs", type=int, default=10_000, help="for the trial of memory, descriptors and processes")
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--fleet", action="store_true", help="do the faults to three replicas, and to their services")
arguments = parser.parse_args()

if arguments.faults:
    folder = tempfile.mkdtemp(prefix="chaos-")
    print(f"If the trial fails, its settings, logs and ledgers stay in {folder}.\n", flush=True)
    for counts in take_faults(Path(folder), arguments.faults, arguments.seed, arguments.fleet):
        print(*(f"{count:6,}  {name}" for name, count in sorted(counts.items())), "", sep="\n")
    shutil.rmtree(folder)
    print("Nothing that was accepted was lost, and no unsafe call ran twice or unapproved.")
    print("Each failure, request and crash was announced.\n")
if arguments.runs and not arguments.fleet:
    with tempfile.TemporaryDirectory() as folder:
        samples = stay_flat(Path(folder), arguments.runs)
    print("  Runs     MiB  Descriptors  Descendants")
    for number, (memory, descriptors, descendants) in enumerate(samples, 1):
        print(f"{number * arguments.runs // len(samples):6,}  {memory:6.1f}  {descriptors:11}  {descendants:11}")
