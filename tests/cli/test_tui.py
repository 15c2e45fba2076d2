import pytest


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        ([], "needs a terminal"),
        (["--code", "123456"], "--code needs --endpoint"),
        (["--endpoint", "http://127.0.0.1:9", "--model", "m"], "--model is for starting an agent"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_starts(agentd, flags, complaint):
    run = agentd.run("tui", *flags)
    assert run.code == 2 and complaint in run.stderr
