"""What was offered stays offered, and nothing is offered by accident."""

import re
from pathlib import Path

from tests.surface import SNAPSHOT, events, surface

DOCS = Path(__file__).parents[1] / "docs"


def test_the_surface_is_that_of_the_snapshot():
    promised, offered = set(SNAPSHOT.read_text("utf-8").splitlines()), set(surface())
    assert sorted(promised - offered) == [], "a user's program may rely on these"
    assert sorted(offered - promised) == [], "to promise these for good, run `python -m tests.surface`"


def test_the_snapshot_holds_the_answer_of_every_op():
    promised = SNAPSHOT.read_text("utf-8")
    assert set(re.findall(r"^op ([\w.]+)", promised, re.M)) <= set(re.findall(r"^answer ([\w.]+)", promised, re.M))


def test_the_manual_names_every_event():
    manual = "".join(page.read_text() for page in DOCS.glob("*.md"))
    assert sorted(name for name in events() if f"`{name}`" not in manual) == []
