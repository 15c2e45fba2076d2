"""`agentd demo`: a job, or an agent to talk to, run by the very command that it prints."""

import os
import shlex
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import click

from agentd.app import demo
from agentd.app.demo import tour
from agentd.base.text import printable
from agentd.process.privacy import keep_private
from agentd.testing import ScriptedModel

_ENDPOINT_VARIABLES = ("AGENTD_INTELLIGENCE", "AGENTD_INTELLIGENCE_ENDPOINTS")


@click.command()
@click.option("--intelligence", metavar="URL", help="Your model endpoint. Or set AGENTD_INTELLIGENCE.")
@click.option("--model", metavar="NAME", help="The model to ask for.")
@click.option("--tui", is_flag=True, help="Look after an agent instead, in this terminal.")
@click.option("--ui", is_flag=True, help="Look after an agent instead, in a browser.")
def command(intelligence: str | None, model: str | None, tui: bool, ui: bool) -> int:
    """Run a small job in a scratch folder: read a report, and write its summary.

    With no endpoint, a script stands in for the model. A key is read from AGENTD_INTELLIGENCE_TOKEN.

    \b
      agentd demo --tui
      agentd demo --intelligence http://localhost:11434/v1 --model MODEL
    """
    if tui and ui:
        raise click.UsageError("Give --tui or --ui. In either, /pair lets the other in.")
    client = ["tui"] if tui else ["ui"] if ui else []
    folder = Path(tempfile.mkdtemp(prefix="agentd-demo-"))
    flags = (tour if client else demo).prepare(folder)
    with ExitStack() as stack:
        if not intelligence and not any(map(os.environ.get, _ENDPOINT_VARIABLES)):
            intelligence = stack.enter_context(ScriptedModel(tour.script if client else demo.SCRIPT)).url
            _say(
                "No model endpoint is configured, so a scripted one stands in: no real model is called.\n"
                "The supervisor, the worker and the MCP server are real. To use your own model:\n"
                f"  agentd demo {''.join(f'--{each} ' for each in client)}--intelligence https://HOST/v1 --model NAME\n"
            )
            model = model or ("scripted" if client else None)
        for flag, value in (("--intelligence", intelligence), ("--model", model)):
            flags += [flag, value] if value else []
        pairs = (shlex.join(flags[at : at + 2]) for at in range(0, len(flags), 2))
        _say(" ".join(["$ agentd", *client, " \\\n    ".join(pairs)]) + "\n")
        if client:
            signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is the client's, which has an agent to stop.
            return _run(client + flags)
        code = _run(flags)
    summary = folder / "summary.md"
    if summary.exists():
        _say(f"\n{summary}:\n{summary.read_text(encoding='utf-8').rstrip()}")
    elif code == 0:
        raise click.ClickException("the model said that it was done, but wrote no summary.md")
    return code


def _run(flags: list[str]) -> int:
    keep_private()  # The supervisor is given this environment.
    with subprocess.Popen([sys.executable, "-P", "-m", "agentd", *flags]) as job:
        signal.signal(signal.SIGTERM, lambda *_: job.terminate())
        try:
            return job.wait()
        finally:
            job.terminate()


def _say(text: str) -> None:
    click.echo(printable(text), err=True)
