"""File parts in a conversation."""

import json
import sqlite3
from contextlib import closing

import pytest

from agentd.journal.tables import DATA_TABLES
from agentd.testing import Raw
from tests.support.files import PNG, as_part, encoded, pdf
from tests.support.listening import Listening, answer_of, state_of

INVALID = -32602
SCAN = pdf(padding=3000)


def counting_files(request):
    body = json.dumps(request.body)
    if encoded(PNG) in body:
        return Raw({"error": {"message": "this model does not support image input"}}, status=400)
    return f"{body.count(encoded(SCAN))} PDF"


@pytest.fixture(scope="module")
def agent(tmp_path_factory):
    with Listening(tmp_path_factory.mktemp("agent")) as agent:
        agent.with_model(counting_files)
        agent.daemon()
        yield agent


def test_a_file_reaches_its_turn_and_the_later_ones_and_is_stored_once(agent):
    turns = [as_part("scan.pdf", SCAN), *["And?"] * 9]
    assert [answer_of(agent.caller().say(each, contextId="scan")) for each in turns] == ["1 PDF"] * 10
    [database] = agent.store.glob("*.db")
    with closing(sqlite3.connect(f"file:{database}?mode=ro", uri=True)) as store:
        rows = [store.execute(f"SELECT * FROM {table}").fetchall() for table in DATA_TABLES]
    assert str(rows).count(encoded(SCAN)) == 1


def test_a_file_that_the_model_refuses_fails_its_turn_alone(agent):
    turns = ["Hello", as_part("a.png", PNG), "Never mind"]
    states = [state_of(agent.caller().say(each, contextId="blind")) for each in turns]
    assert states == ["completed", "failed", "completed"]


def test_too_many_files_are_refused(agent):
    assert agent.caller().say([as_part("a.png", PNG)] * 21) == INVALID
