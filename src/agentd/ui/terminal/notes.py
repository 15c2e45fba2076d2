"""What Chat says itself: its welcome, and the answers to commands."""

from collections.abc import Iterable

from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from agentd.base.text import count
from agentd.runtime.control import ops
from agentd.ui.terminal.look import BLUE, GREEN, MUTED, RED, YELLOW, dotted, one_line, plain, squeezed, when
from agentd.ui.terminal.vocabulary import Vocabulary, usage

_PREFIXES = [
    ("/command", "A command or a workflow: /name key=value. // sends a slash."),
    ("@skill", "Give the agent a skill with this message."),
    ("#id", "Open a task or a conversation. With text, send that there."),
    ("$value", "Put in $model and the like. \\$ sends a dollar sign."),
]
_KEYS = [
    ("Ctrl-T, F1-F6", "Go to another screen."),
    ("F9", "Change between light and dark."),
    ("Shift-Tab", "Answer a request. There, Ctrl-E corrects it."),
    ("Ctrl-O, click", "Show the details of calls, steps and events."),
    ("PgUp, PgDn, ↑", "Scroll the conversation. Recall a message."),
    ("Ctrl-C, Ctrl-Q", "Copy the selection, or clear the composer. Quit."),
]
_MOST_OFFERED = 4


def welcome(words: Vocabulary) -> RenderableType:
    session = words.session
    if ops.SendMessage.op not in session.may:
        invitation = (
            f"The role {session.role} can watch, and change nothing. Each conversation shows here as it begins."
        )
    elif session.converses:
        invitation = "Send a message to begin."
    else:
        invitation = "This agent has no model to converse with, so give it a command."
    rows = [(f"/{name}", usage(each)) for name, each in words.workflows.items()][:_MOST_OFFERED]
    rows += [(f"@{each.name}", each.description) for each in session.skills[:_MOST_OFFERED]]
    offered = _table((name, one_line((squeezed(about), MUTED))) for name, about in [*rows, ("/help", "See the rest")])
    return Padding(Group(plain(session.agent, "bold"), plain(invitation, MUTED), "", offered), (1, 2))


def manual(words: Vocabulary) -> RenderableType:
    commands = ("Commands", " ".join(f"/{name}" for name in words.commands))
    prefixes = _PREFIXES if ops.SendLine.op in words.session.may else []
    return _table((name, plain(about)) for name, about in [*prefixes, commands, *_KEYS])


def offer(question: str) -> RenderableType:
    keys = one_line(
        ("Enter", BLUE), (" sends it as the answer, and ", MUTED), ("Ctrl-N", BLUE), (" as a new message.", MUTED)
    )
    return Group(one_line(("Is that your answer to: ", YELLOW), squeezed(question)), keys)


def status(now: ops.Status, endpoint: str) -> RenderableType:
    state = ("ready", GREEN) if now.ready else (f"not ready: {now.reason}", RED)
    return _table(
        [
            ("State", plain("paused", YELLOW) if now.paused else plain(*state)),
            ("Runs", plain(dotted(*(f"{number:,} {name}" for name, number in now.runs.items())))),
            ("Requests", plain(f"{count(now.requests, 'request')} open")),
            *(("Outage", plain(squeezed(each.in_words()), YELLOW)) for each in now.outages),
            ("Daemon", plain(dotted(endpoint, f"agentd {now.version}", f"generation {now.generation}"))),
        ]
    )


def pairing(made: ops.PairingCode, endpoint: str) -> RenderableType:
    code = made.code
    terms = f"  signs one client in as {made.role}, until {when(made.expires)}"
    return Group(
        one_line((f"{code[:3]} {code[3:]}", f"bold {GREEN}"), (terms, MUTED)),
        plain(f"agentd tui --endpoint {endpoint} --code {code}"),
    )


def _table(rows: Iterable[tuple[str, Text]]) -> Table:
    table = Table.grid(padding=(0, 2), expand=True)
    table.add_column(no_wrap=True, max_width=32)
    table.add_column(ratio=1, overflow="fold")
    for name, text in rows:
        table.add_row(one_line((name, BLUE)), text)
    return table
