"""Taking over the unfinished runs of an earlier release's fleet, whose leader kept part of their state.

What was posted to such a run waited in its docket, as a numbered letter. And a call was claimed in the journal just
before it was sent, so one with no claim is not in doubt.
"""

import msgspec

from agentd.base.effects import AwaitRun
from agentd.base.events import Noted, Resolved, Signalled, Steered
from agentd.runtime.runs.manager import Runs, joined
from agentd.workflow.execution import Input
from agentd.workflow.node import QUEUED

_ENGINE, _DOCKETS = "engine", "docket/"
_CLAIM, _LAST_TAKEN = "+sent", "+letters"


class _Docket(msgspec.Struct):
    """The events that had been posted to one run, by number."""

    letters: dict[int, Input] = {}


async def take_over_old_fleet(runs: Runs) -> None:
    """Leaves the runs as this release would have. A job takes on no runs but its own, and so leaves this undone."""
    journal = runs.journal
    if runs.job or await journal.get(_ENGINE) != "temporal":
        return
    dockets = msgspec.convert(await journal.items(_DOCKETS), dict[str, _Docket], str_keys=True)
    for run_id in list(runs.live):
        if run_id in runs.live:
            await _take_over(runs, run_id, dockets.get(run_id, _Docket()))
    for key in (_ENGINE, *(_DOCKETS + run_id for run_id in dockets)):
        journal.put(key, None)


async def _take_over(runs: Runs, run_id: str, docket: _Docket) -> None:
    run = await runs.loaded(run_id)
    events: list[Input | None] = [
        Noted(key + QUEUED, True)
        for key, work in run.work.items()
        if work.leaves_doubt and not run.find(f"{key}/{_CLAIM}")
    ]
    last_taken = note.noted if (note := run.find(_LAST_TAKEN)) else 0
    for number, letter in sorted(docket.letters.items()):
        if number > last_taken or not isinstance(letter, Signalled | Steered):  # Any other is dropped if it is late.
            events.append(letter)
    for key, wait in run.waits.items():
        if isinstance(wait, AwaitRun) and wait.run not in runs.live:
            events.append(Resolved(key, joined(wait.run, await runs.outcome_of(wait.run))))
    for event in (*events, None):
        if run_id in runs.live:
            await runs.post(run_id, event)
