"""Running a case from a test of your own."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from agentd.app.cases.result import Result

File = str | os.PathLike[str]


def run_workflow(
    workflow: str | None = None,
    *,
    config: File | Sequence[File] = "agentd.yaml",
    case: File | None = None,
    **keys: Any,
) -> "Result":
    """Runs a case as `agentd test` does, and returns its result. Raises `AssertionError` if it fails.

    `keys` are those of a case. They replace those of the file `case`, if one is given.
    """
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    from agentd.app.cases.case import case_from
    from agentd.app.cases.loading import load_for_cases
    from agentd.app.cases.report import explanation
    from agentd.app.cases.runner import run_case
    from agentd.app.sources import Sources
    from agentd.config.document import read_document
    from agentd.config.origin import Origin, Table, sourced

    __tracebackhide__ = True
    files = [config] if isinstance(config, str | os.PathLike) else config
    raw, origin = read_document(Path(case)) if case else Table(), Origin("run_workflow")
    for name, value in (keys | ({"workflow": workflow} if workflow else {})).items():
        raw.put(name, sourced(value, origin), origin)
    settings = load_for_cases(Sources(files=[Path(each) for each in files]))
    running = run_case(case_from(raw), settings)
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        result = asyncio.run(running)
    else:  # The test is itself async.
        with ThreadPoolExecutor(1) as thread:
            result = thread.submit(asyncio.run, running).result()
    if not result.passed:
        raise AssertionError(explanation(result))
    return result
