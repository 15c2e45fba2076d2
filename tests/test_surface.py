"""Nothing is offered, or taken away, by accident."""

import re
from pathlib import Path

from tests.surface import RULE, SNAPSHOT, events, surface

DOCS = Path(__file__).parents[1] / "docs"
CHANGELOG = DOCS.with_name("CHANGELOG.md")


def test_the_surface_is_that_of_the_snapshot():
    listed, offered = set(SNAPSHOT.read_text("utf-8").splitlines()), set(surface())
    assert sorted(listed - offered) == [], f"{RULE} Then run `python -m tests.surface`."
    assert sorted(offered - listed) == [], "If these are meant, run `python -m tests.surface`."


def test_the_snapshot_holds_the_answer_of_every_op():
    listed = SNAPSHOT.read_text("utf-8")
    assert set(re.findall(r"^op ([\w.]+)", listed, re.M)) <= set(re.findall(r"^answer ([\w.]+)", listed, re.M))


def test_each_break_in_the_changelog_has_its_upgrade_step_and_its_gain():
    tables = re.findall(r"^\| Break \|.*\n.*\n((?:\|.*\n)+)", CHANGELOG.read_text("utf-8"), re.M)
    rows = [row.strip("|").split(" | ") for table in tables for row in table.splitlines()]
    assert rows and [row for row in rows if len(row) != 3 or not all(map(str.strip, row))] == []


def test_the_manual_names_every_event():
    manual = "".join(page.read_text() for page in DOCS.glob("*.md"))
    assert sorted(name for name in events() if f"`{name}`" not in manual) == []
