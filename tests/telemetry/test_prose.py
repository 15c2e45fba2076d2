import pytest

from agentd.telemetry.prose import describe


@pytest.mark.parametrize(
    ("line", "text"),
    [
        ({"event": "drain.cut", "runs": 2}, "stopped 2 runs in mid-step, to go on at the next start"),
        ({"event": "drain.cut", "calls": 2}, "drain.cut calls=2"),
        ({"event": "unheard.of", "run_id": "r1", "names": ["a"]}, 'unheard.of names=["a"]'),
    ],
)
def test_an_event_that_no_phrase_fits_shows_its_fields(line, text):
    assert describe(line) == text


def test_a_count_of_dropped_lines_is_shown():
    assert describe({"event": "proc.ready", "dropped_lines": 1200}) == "ready (after 1,200 dropped lines)"
