"""Clients of `agentd serve mcp`: the SDK's, in either era, and bare lines on stdio."""

import json
import re
import subprocess
from contextlib import contextmanager
from pathlib import Path

import mcp_types as types
from mcp import Client

from tests.support.command import COMMAND, eventually

ERAS = ["2025-11-25", "2026-07-28"]
STALL = Path(__file__).with_name("programs") / "stall.py"
HANDSHAKE = [
    {
        "id": "hello",
        "method": "initialize",
        "params": {"protocolVersion": ERAS[0], "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}},
    },
    {"method": "notifications/initialized"},
]


def listening(agentd, *arguments, **options):
    """Starts `agentd serve` on any port. The process has a `url`."""
    process = agentd.start("serve", *arguments, "--port", 0, **options)
    process.url = eventually(lambda: re.search(r"serving .* at (http\S+)", process.stderr))[1]
    return process


def connect(server, era, **options):
    return Client(server, mode="legacy" if era == ERAS[0] else "auto", cache=None, **options)


class Person:
    """Gives these answers in turn: a form's content, or the name of another action."""

    def __init__(self, *answers):
        self.asked = []
        self._answers = iter(answers)

    async def __call__(self, context, params):
        self.asked.append(params)
        if isinstance(answer := next(self._answers), str):
            return types.ElicitResult(action=answer)
        return types.ElicitResult(action="accept", content=answer)


def text_of(result):
    [block] = result.content
    return block.text


def ledger(folder):
    return (folder / "ledger").read_text().splitlines() if (folder / "ledger").exists() else []


def call(id, name, /, **arguments):
    return {"id": id, "method": "tools/call", "params": {"name": name, "arguments": arguments}}


def lines(*messages):
    return "".join(json.dumps({"jsonrpc": "2.0", **message}) + "\n" for message in messages)


def answers(stdout):
    return {message["id"]: message for message in map(json.loads, stdout.splitlines())}


@contextmanager
def held_open(agentd, file, *messages):
    """A server on stdio that has been sent these, and whose stdin has not ended."""
    pipe = subprocess.PIPE
    command = [COMMAND, "serve", "mcp", file]
    with subprocess.Popen(command, cwd=agentd.folder, env=agentd.env, stdin=pipe, stdout=pipe, text=True) as process:
        try:
            print(lines(*HANDSHAKE, *messages), end="", file=process.stdin, flush=True)
            yield process
        finally:
            process.kill()
