"""Plays the base multi-turn tasks of BFCL, exports each run, and counts the changed calls that its case catches.

It measures the agentd of the interpreter that runs it, and exits 1 if the case of a completed run fails as it is.
"""

import argparse
import asyncio
import json
import sys
import tempfile
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from random import Random

from agentd.app.cases.case import read_case
from agentd.app.cases.export import as_yaml, export
from agentd.app.cases.loading import load_for_cases
from agentd.app.cases.report import explanation
from agentd.app.cases.runner import run_case
from agentd.app.loading import Sources
from agentd.app.operating import Local
from agentd.runtime.control import ops
from agentd.runtime.runs.views import RunInfo
from benchmarks.bfcl.changes import CHANGES
from benchmarks.bfcl.tasks import MODULES, AnswerScript, BackEndServer, Task, tasks
from benchmarks.contestants import Contestant
from benchmarks.figures.durability import workflow
from benchmarks.process import start
from benchmarks.stubs.server import Json

BFCL = Contestant("bfcl", ("--no-deps", "--no-compile", "bfcl-eval==2026.3.23", "mpmath==1.4.1"))
PATIENCE_S = 1800


def workflow_for(task: Task) -> Json:
    """An agent step for each of the user's turns."""
    agent = {"kind": "agent", "servers": list(task.back_ends)}
    steps = {
        f"turn{number}": agent | {"instruction": f"{prompt}\n(Task {task.name}, turn {number})"}
        for number, prompt in enumerate(task.prompts)
    }
    return workflow(task.name, {"kind": "once"}, **steps)


def play(played: list[Task], config: Path) -> list[RunInfo]:
    """Writes the config, and runs it as one process with a run for each task."""
    with ExitStack() as stack:
        script = stack.enter_context(AnswerScript(played))
        servers = [stack.enter_context(BackEndServer(name, script)) for name in MODULES]
        settings = {
            "intelligence": {"endpoints": f"{script.origin}/v1", "model": "m"},
            "mcp": {"servers": [{"name": each.name, "endpoint": each.url} for each in servers]},
            "security": {"destinations": {"unknown": "allow"}},
            "store": {"kind": "file", "file": {"path": str(config.with_name("store"))}},
            "limits": {"max_runs": 1},
            "workflows": list(map(workflow_for, played)),
        }
        config.write_text(json.dumps(settings))
        with start([sys.executable, "-m", "agentd", "--config", str(config)], PATIENCE_S) as process:
            process.ending()
            runs = Local(Sources([config])).execute(ops.ListRuns(limit=0))
            process.require(len(runs) == len(played), f"made {len(runs)} runs of {len(played)}")
    return runs


def export_all(config: Path, runs: list[RunInfo]) -> list[Path]:
    operator, files = Local(Sources([config])), []
    for run in runs:
        files.append(config.with_name(f"{run.workflow}.yaml"))
        exported = export(run.id, lambda each: operator.execute(ops.GetRun(each)).records)
        files[-1].write_text(as_yaml(exported), encoding="utf-8")
    return sorted(files)


async def count_failures(config: Path, files: list[Path]) -> tuple[Counter[str], Counter[str]]:
    """How many cases were tried with each change, and how many of those failed. What is amiss goes to stderr."""
    settings, tried, failed = load_for_cases(Sources([config])), Counter[str](), Counter[str]()
    for file in files:
        case = read_case(file)
        tried["none"] += 1
        if not (result := await run_case(case, settings)).passed:
            failed["none"] += 1
            print(f"{file.stem} fails as it is: {explanation(result)}", file=sys.stderr)
            continue
        for change in CHANGES:
            if (turns := change(case.model, Random(file.stem))) is not None:
                tried[change.__name__] += 1
                if (await run_case(case.model_copy(update={"model": tuple(turns)}), settings)).passed:
                    print(f"{file.stem} passes with a call {change.__name__}", file=sys.stderr)
                else:
                    failed[change.__name__] += 1
    return tried, failed


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.bfcl", description=__doc__)
    parser.add_argument("--first", type=int, metavar="N", help="play only the first N tasks")
    first = parser.parse_args().first
    BFCL.install()
    sys.path += map(str, BFCL.venv.glob("lib/*/site-packages"))
    with tempfile.TemporaryDirectory(prefix="agentd-bfcl-") as folder:
        config = Path(folder, "agentd.json")
        runs = play(tasks()[:first], config)
        tried, failed = asyncio.run(count_failures(config, export_all(config, runs)))
        unsuccessful = sum(run.status != "completed" for run in runs)
    print("| Change to the model's calls | Cases | Fail |", "|---|--:|--:|", sep="\n")
    print(*(f"| {change} | {number} | {failed[change]} |" for change, number in tried.items()), sep="\n")
    print(f"\n{unsuccessful} of the runs did not complete. The case of such a run is meant to fail.")
    return int(failed["none"] != unsuccessful)


if __name__ == "__main__":
    sys.exit(main())
