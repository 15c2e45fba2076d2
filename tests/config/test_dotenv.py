from pathlib import Path

from agentd.config.dotenv import read_dotenv
from tests.support.settings import JOB, URL, problem, problems, settings, write
from tests.support.settings import scratch_folder as scratch_folder


def test_values_are_read_as_written_and_never_expanded():
    text = "\ufeff# note\r\nexport A=1\r\nB = 'x y' # note\r\nC=\"two\nlines\"\nD=${A}$x#y\nE=\n"
    assert read_dotenv(Path(write(".env", text))) == {"A": "1", "B": "x y", "C": "two\nlines", "D": "${A}$x#y", "E": ""}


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
