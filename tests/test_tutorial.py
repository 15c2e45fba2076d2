"""The tutorial works as it is written, for a reader who saves its files and types its commands at a terminal."""

import re
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support.command import COMMAND, eventually
from tests.support.screen import Terminal

PAGE = Path(__file__).parent.parent / "docs/tutorial.md"
PROMPT = "<ready>"
LOOKS = "agentd runs pending", "agentd status", "agentd ps"
"""Commands that change nothing. A reader who was too quick for the daemon types one again."""
ID = r"\b[0-9a-f]{19}\b|\b[0-9a-f]{12}\b|(?<=pid )\d+"
VARYING = r"\d{4}-\d\d-\d\d|\d\d:\d\d(:\d\d)?(\.\d+)?|(?<=127\.0\.0\.1:)\d+|(?<=write )\d+| *\b(\d+(\.\d+)?(ms|s|m))+\b"
"""Dates, times, ports, the numbers of writes to the journal, and durations."""


def left_on_screen(sent):
    """The text that a terminal still shows, once lines of progress have been erased."""
    text = re.sub(r"\x1b\[[\d;?]*[mhl]", "", sent).replace("\r\n", "\n")
    return re.sub(r"[^\n]*(\n\r\x1b\[1A\x1b\[2K|\r(\x1b\[2?K)?)", "", text)


class Reader:
    """Follows the page in one shell, and learns which real id each of the page's stands for."""

    def __init__(self, screen, folder):
        self._screen, self._folder = screen, folder
        self._ids = {}
        self._seen = screen.until(PROMPT)

    def save(self, block):
        heading, text = block.split("\n", 1)
        name, _, place = heading.removeprefix("# ").partition(", ")
        path = self._folder / name
        path.write_text(f"{path.read_text()}\n\n{text}" if place == "at the end" else text)

    def edit(self, diff):
        heading, *lines = diff.splitlines(keepends=True)
        old, new = ("".join(line[1:] for line in lines if line[0] != other) for other in "+-")
        path = self._folder / heading.removeprefix("# ").strip()
        assert path.read_text().count(old) == 1, diff
        path.write_text(path.read_text().replace(old, new))

    def follow(self, session):
        for exchange in re.split(r"^\$ ", session, flags=re.MULTILINE)[1:]:
            self._check(*exchange.split("\n", 1))

    def _check(self, command, expected):
        command = re.sub(r"\w+", lambda word: self._ids.get(word[0], word[0]), command)
        pattern, shown = self._pattern(expected), []

        def attempt():
            shown.append(self._run(command, expected))
            return re.fullmatch(pattern, re.sub(VARYING, "~", shown[-1]))

        try:
            match = eventually(attempt) if command in LOOKS else attempt()
        except AssertionError:
            match = None
        assert match, f"$ {command}\n{shown[-1:] and shown[-1]}\nThe page has:\n{expected}"
        self._ids |= {name.removeprefix("_"): real for name, real in match.groupdict().items()}

    def _run(self, command, expected):
        self._screen.type(f"{command}\n")
        for question, answer in re.findall(r"^(y to approve.*: )(.+)", expected, re.MULTILINE):
            self._screen.until(question)
            self._screen.type(f"{answer}\n")
        before, self._seen = self._seen, self._screen.until(PROMPT)
        return left_on_screen(self._seen[len(before) :]).removeprefix(f"{command}\n").removesuffix(PROMPT)

    def _pattern(self, expected):
        pattern = ""
        for place, part in enumerate(re.split(rf"({ID}|^\.\.\.\n)", re.sub(VARYING, "~", expected), flags=re.M)):
            if place % 2 == 0 or part in self._ids:
                pattern += re.escape(self._ids.get(part, part))
            else:
                pattern += r"(?:.*\n)*" if part == "...\n" else rf"(?P<_{part}>\w+)"
        return pattern


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_a_reader_sees_what_the_tutorial_shows(agentd):
    env = agentd.env | {"PATH": f"{Path(COMMAND).parent}:{agentd.env['PATH']}", "PS1": PROMPT}
    with ExitStack() as cleanup:
        cleanup.callback(agentd.run, "stop", "clerk")
        shell = ["/bin/bash", "--norc", "--noediting"]
        reader = Reader(Terminal(shell, env, cleanup, folder=agentd.folder), agentd.folder / "clerk")
        actions = {"python": reader.save, "yaml": reader.save, "diff": reader.edit, "console": reader.follow}
        for language, block in re.findall(r"^```(\w+)\n(.*?)^```", PAGE.read_text(), re.MULTILINE | re.DOTALL):
            actions[language](block)
    assert (agentd.folder / "clerk/tests/chase.yaml").exists()
