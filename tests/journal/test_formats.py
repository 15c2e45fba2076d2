"""Stores that earlier versions wrote must still open. Never write a committed dump again.

To add one for a new format, run `python -m tests.journal.test_formats`.
"""

import os
import tempfile
from pathlib import Path

import pytest

from agentd.journal.store import FORMAT
from agentd.testing import Call
from tests.support.durable import Site, agent, chain, playing, tool, wait

pytest_plugins = "tests.support.durable"
DUMPS = Path(__file__).with_name("formats")
FOR_EVER = "36500d"
LARGE = "A long report. " * 100
RECALL = chain("recall", {"kind": "memory.get", "key": "report"})
TRIGGERED = (
    chain("once", {"kind": "memory.set", "key": "report", "value": LARGE}, start="once"),
    chain("loop", {"kind": "fail", "message": "no luck"}, start={"kind": "loop", "interval": 0, "max_iterations": 1}),
)


def prepare(site, *workflows):
    site.with_bank()
    working = [Call("bank__add", {"for": "done"}), Call("bank__add", {"for": "in doubt", "hold": "ever"})]
    site.with_model(playing(working=working, asking=[Call("bank__pay", {"for": "rent"})]))
    site.configure(
        *TRIGGERED,
        *workflows,
        agent={"approve": "destructive", "approval_timeout": FOR_EVER},
        store={"file": {"path": "store"}, "retention": FOR_EVER},
    )


@pytest.mark.parametrize("number", range(1, FORMAT + 1))
def test_a_store_of_each_format_opens_and_its_runs_go_on(site, number):
    site.restore(DUMPS / f"{number}.sql")
    prepare(site, RECALL)
    runs = {run["workflow"]: run["id"] for run in site.runs("list")}
    assert site.ending(runs["once"])["output"] == LARGE
    assert "no luck" in site.ending(runs["loop"])["error"]

    site.daemon()
    site.runs("approve", site.request(runs["asking"])["id"])
    site.runs("signal", "first")
    outputs = {name: site.ending(runs[name]).get("output") for name in ("working", "asking", "sleeping", "signalled")}
    assert outputs["working"].startswith('{"for": "done"}') and "outcome is unknown" in outputs["working"]
    assert (outputs["asking"], outputs["sleeping"], outputs["signalled"]) == (
        '{"for": "rent"}',
        {"for": "woke"},
        "early",
    )
    assert sorted(call["arguments"]["for"] for call in site.bank.calls) == ["rent", "woke"]
    assert len(site.model.requests) == 2
    assert site.ending(site.start("recall"))["output"] == {"found": True, "value": LARGE}
    assert len(site.statuses()) == len(runs) + 1, "no trigger fires again"


def fill(site):
    os.environ["LOGNAME"] = "ada"
    prepare(
        site,
        chain("working", agent("working")),
        chain("asking", agent("asking")),
        chain("signalled", wait("first"), wait("second")),
        chain("sleeping", {"kind": "sleep", "duration": "5s"}, tool("pay", "woke")),
    )
    daemon = site.daemon()
    daemon.wait_for("run.end", 2)
    _, asking, signalled, sleeping = map(site.start, ("working", "asking", "signalled", "sleeping"))
    site.runs("signal", "second", "--run", signalled, "--payload", '"early"')
    site.until("waiting", asking, signalled, sleeping)
    site.bank.wait_for_calls(2)
    daemon.kill()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, Site(Path(folder)) as made:
        fill(made)
        made.dump(DUMPS / f"{FORMAT}.sql")
