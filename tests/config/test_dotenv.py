from pathlib import Path

import pytest

from agentd.config.dotenv import read_dotenv
from tests.support.chains import chain
from tests.support.settings import JOB, URL, loaded, problem, problems, settings, write
from tests.support.settings import scratch_folder as scratch_folder


def test_values_are_read_as_written():
    text = "\ufeff# note\r\nexport A=1\r\nB = 'x y' # note\r\nC=\"two\nlines\"\nD=a$x#y\nE=\n"
    assert read_dotenv(Path(write(".env", text))) == {"A": "1", "B": "x y", "C": "two\nlines", "D": "a$x#y", "E": ""}


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("postgresql://${USER}@localhost/app", "postgresql://ada@localhost/app"),
        ('"${USER} ${ABOVE}"', "ada above"),
        ("'${USER}'", "${USER}"),
        ("/home/$USER/bin", "/home/ada/bin"),
        ("${UNSET:-${USER}}", "ada"),
        ("${EMPTY:-a},${EMPTY-b},${EMPTY}", "a,,"),
        ("${USER:+yes}${UNSET:+no}", "yes"),
        (r"\${USER} \$USER \$x", "${USER} $USER $x"),
        ("$2b$12$UNSET.pa$$word$", "$2b$12$UNSET.pa$$word$"),
        ("${TRICKY}", "${USER}"),
    ],
)
def test_variables_are_expanded_unless_the_value_is_in_single_quotes(written, value):
    file = write(".env", f"ABOVE=above\nA={written}")
    assert loaded(*JOB, "--env", file, USER="ada", EMPTY="", TRICKY="${USER}").dotenv["A"] == value


def test_a_variable_is_expanded_to_the_value_that_wins():
    files = (
        "--env",
        write("a.env", "HOST=old\nPORT=1"),
        "--env",
        write("b.env", "USER=me\nPORT=2\nA=${USER}@${HOST}:${PORT}"),
    )
    assert loaded(*JOB, *files, USER="ada").dotenv["A"] == "ada@old:2"


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ("${UNSET}", "needs UNSET, which is not set"),
        ("${UNSET:?hunter2}", "needs UNSET, which is not set"),
        ("${hunter2", "is not ${NAME}"),
        ("${X:-${Y:-${Z:-hunter2}}}", "is not ${NAME}"),
    ],
)
def test_a_reference_that_cannot_be_expanded_is_an_error_and_not_an_empty_value(written, message):
    found = problem(*JOB, "--env", write(".env", f"\nA={written}"))
    assert found.startswith(".env:2: A ") and message in found and "single quotes" in found and "hunter2" not in found


def test_a_file_that_doubles_on_each_line_is_refused():
    assert "over the limit of 10 MiB" in problems(*JOB, "--env", write(".env", "A=x\n" + "A=${A}${A}\n" * 64))[0]


def test_every_bad_line_is_named_and_never_quoted():
    found = problems(*JOB, "--env", write(".env", "A=1\n\nhunter2hunter2\nB: hunter2\nC=“hunter2”\nD='hunter2\n"))
    assert [each.partition(" ")[0] for each in found] == [".env:3:", ".env:4:", ".env:5:", ".env:6:"]
    assert "hunter2" not in str(found)


def test_the_real_environment_wins_under_any_name_for_a_setting():
    write("key", "from-a-file")
    write(
        ".env",
        "AGENTD_AGENT_INSTRUCTION=old\nAGENTD_INTELLIGENCE_TOKEN_FILE=key\nAGENTD_LIMITS_RUN_STEPS=1\n"
        f"AGENTD_INTELLIGENCE={URL}",
    )
    found = settings("--env", ".env", INSTRUCTION="new", AGENTD_INTELLIGENCE_TOKEN="real", AGENTD_LIMITS_RUN_STEPS="2")
    assert (found.agent.instruction.text, found.intelligence.token.value, found.limits.run.steps) == ("new", "real", 2)


def test_a_later_file_wins_and_its_paths_are_relative_to_it():
    write("sub/task.md", "From the file.")
    files = "--env", write("a.env", "INSTRUCTION=old"), "--env", write("sub/b.env", "INSTRUCTION=task.md")
    assert settings(*files, "--intelligence", URL).agent.instruction.text == "From the file."


def test_a_bad_value_is_blamed_on_its_line():
    write(".env", "\n\nAGENTD_LIMITS_RUN_STEPS=many")
    assert problem(*JOB, "--env", ".env") == ".env:3: limits.run.steps: must be a whole number."


@pytest.mark.slow
def test_a_value_that_the_locale_cannot_put_into_an_environment_is_refused_by_its_line(agentd):
    (agentd.folder / "place.env").write_text("A=1\nPLACE=café\n", encoding="utf-8")
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    flags = "-c", agentd.config({"workflows": [chain("job", "once")]}), "--env", "place.env"
    refused = agentd.run(*flags, env=ascii_only)
    assert refused.code == 2
    assert refused.stderr == "agentd: place.env:2: PLACE has a character that the locale lacks. Set PYTHONUTF8=1.\n"
    assert agentd.run(*flags, env=ascii_only | {"PYTHONUTF8": "1"}).code == 0
