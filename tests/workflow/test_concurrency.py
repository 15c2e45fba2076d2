import pytest

from agentd.workflow.definition import Concurrency


@pytest.mark.parametrize(
    ("given", "max_runs"),
    [
        ({}, 10_000),
        ({"on_overflow": "drop"}, 4),
        ({"on_overflow": "replace"}, 4),
        ({"on_overflow": "replace", "max_runs": 7}, 7),
        ({"on_overflow": "drop", "key": "payload.id"}, 10_000),
    ],
)
def test_the_default_is_small_only_where_it_decides_what_is_dropped_or_replaced(given, max_runs):
    assert Concurrency.model_validate(given).max_runs == max_runs
