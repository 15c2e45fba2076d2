"""`agentd dev`: the thin MCP server, its daemon, and the daemon's facts for a person."""

import os
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import click

from agentd.base.text import printable
from agentd.base.units import parse_size
from agentd.base.values import Json
from agentd.cli.columns import columns
from agentd.cli.durations import seconds
from agentd.dev.daemon.address import Address
from agentd.dev.daemon.client import Client, NotRunning
from agentd.dev.protocol import Caller, Refusal, presentable
from agentd.process.sandbox.policy import INSIDE, Sandbox

_LOCK_PATIENCE = 1.0
_EXISTING = click.Path(exists=True, path_type=Path)
_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)

_socket = click.option(
    "--socket", type=click.Path(dir_okay=False, path_type=Path), metavar="PATH", help="Each path is its own daemon."
)


@click.group(invoke_without_command=True)
@_socket
@click.option("--legacy", is_flag=True, help="Use no daemon: all that is started ends with the client.")
@click.option("--allow", multiple=True, metavar="PROGRAM,...", help="`run` may start only these.")
@click.option("--root", type=_FOLDER, metavar="DIR", help="And only in here.")
@click.option("--sandbox", is_flag=True, help="What `run` starts can write only the root, and has no network.")
@click.option("--read", multiple=True, type=_EXISTING, metavar="PATH", help="In the sandbox, it may also read this.")
@click.option("--write", multiple=True, type=_EXISTING, metavar="PATH", help="And write this.")
@click.option("--network", multiple=True, metavar="HOST,...", help="And reach these, or `any`.")
@click.pass_context
def command(
    context: click.Context,
    socket: Path | None,
    legacy: bool,
    allow: list[str],
    root: Path | None,
    sandbox: bool,
    read: list[Path],
    write: list[Path],
    network: list[str],
) -> None:
    """An MCP server on stdio, whose processes and reverse proxies outlive the client that started them.

    A daemon keeps them. It starts when a tool first needs it.

    \b
      agentd -c agent.yaml --mcp-command 'dev=agentd dev --allow npm --root .'
      agentd dev ps
    """
    context.obj = socket
    if (read or write or network) and not sandbox:
        raise click.UsageError("--read, --write and --network do nothing without --sandbox.")
    if context.invoked_subcommand is not None:
        if legacy or allow or root or sandbox:
            raise click.UsageError("--legacy, --allow, --root and --sandbox are for the MCP server, not its commands.")
        return
    if legacy and socket:
        raise click.UsageError("--legacy uses no daemon, so it takes no --socket.")
    if sys.stdin.isatty():
        click.echo("agentd: this is an MCP server, and it waits for a client on stdin. See --help.", err=True)
    from agentd.dev.tools import with_daemon, without_daemon
    from agentd.serve.mcp.toolset import serve_toolset

    with _refusing():
        limits = _sandbox(read, [root or Path.cwd(), *write], _listed(network), socket) if sandbox else None
        caller = Caller.here(_listed(allow) if allow else None, root, limits)
    is_alone = legacy or INSIDE in os.environ  # From inside a sandbox, no daemon can be reached.
    serve_toolset("agentd-dev", without_daemon(caller) if is_alone else with_daemon(Client(caller, socket)))


def _listed(values: Sequence[str]) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, ",".join(values).split(","))))


def _sandbox(read: Sequence[Path], write: Sequence[Path], network: Sequence[str], socket: Path | None) -> Sandbox:
    from agentd.dev.sandboxing import dev_sandbox
    from agentd.process.sandbox.paths import write_limits

    sandbox = dev_sandbox(read, write, network, Address(socket))
    for limit in write_limits(sandbox):
        click.echo(f"agentd: the sandbox {printable(limit)}", err=True)
    return sandbox


@command.command("exec")
@click.option("--allow", multiple=True, required=True, metavar="PROGRAM,...", help="It may run only these.")
@click.option("--root", type=_FOLDER, required=True, metavar="DIR", help="And only in here.")
@click.option("--timeout", callback=seconds, default="30s", metavar="TIME", help="The longest command (30s).")
@click.option("--max-output", type=parse_size, default="1MiB", metavar="SIZE", help="Output that is kept (1MiB).")
@click.option("--pass", "names", multiple=True, metavar="NAME,...", help="The only variables that a command gets.")
def serve_exec(allow: list[str], root: Path, timeout: float, max_output: int, names: list[str]) -> None:
    """An MCP server whose one tool runs a program to its end."""
    from agentd.dev.exec_tool import Fence, exec_tools
    from agentd.serve.mcp.toolset import serve_toolset

    caller = Caller(str(root.resolve()), {}, _listed(allow), str(root.resolve()))
    serve_toolset("agentd-exec", exec_tools(Fence(caller, timeout, max_output, _listed(names))))


@command.command()
@_socket
@click.option("--lock", type=int, hidden=True)
def daemon(socket: Path | None, lock: int | None) -> None:
    """Run the daemon in the foreground. Stopping it ends all that it started."""
    if lock is not None and os.fork():  # A client started us, and handed over the lock.
        return
    import asyncio
    import gc

    from agentd.dev.daemon.server import Daemon
    from agentd.stack.live.tenant import Stacks

    with _refusing():
        address = Address(socket or click.get_current_context().obj)
        server = Daemon(address, _take_lock(address) if lock is None else lock, [Stacks], is_transient=lock is not None)
    if lock is None:
        click.echo(f"agentd: the daemon is listening at {printable(str(address.path))}", err=True)
    os.chdir("/")
    gc.freeze()
    gc.enable()
    asyncio.new_event_loop().run_until_complete(server.serve())


@command.command()
@_socket
def status(socket: Path | None) -> int:
    """Say whether the daemon is running, and what it holds. Exits 1 if it is not."""
    with _refusing():
        client = _client(socket)
        try:
            info = client.ask("info", {}, start=False)
        except NotRunning as absence:
            _say(str(absence))
            return 1
    processes, proxies = info["process_info"], info["proxy_info"]
    facts = {
        "Daemon": f"agentd {info['version']}, pid {info['pid']}, up {info['uptime']}",
        "Socket": str(client.address.path),
        "Clients": str(info["client_count"] - 1),
        "Processes": "{active} running, {total_started} started, {total_failed} failed".format_map(processes),
        "Proxies": "{active} running, {total_started} started".format_map(proxies),
        "Stacks": "{active} running".format_map(info["stack_info"]),
    }
    _say(columns(facts.items()))
    return 0


@command.command()
@_socket
def stop(socket: Path | None) -> None:
    """Stop the daemon, with all of its processes, proxies and stacks."""
    with _refusing():
        _say("The daemon has stopped." if _client(socket).stop() else "No daemon was running.")


@command.command()
@_socket
def ps(socket: Path | None) -> None:
    """List the processes and proxies of every directory."""
    with _refusing():
        client, everything = _client(socket), {"action": "list", "global": True}
        processes = client.ask("proc", everything, start=False)["processes"]
        proxies = client.ask("proxy", everything, start=False)["proxies"]
    tables = []
    if processes:
        rows = (
            (each["id"], _state(each), each["pid"], each["runtime"], each["project_path"], each["command"])
            for each in processes
        )
        tables.append(columns([("PROCESS", "STATE", "PID", "TIME", "DIRECTORY", "COMMAND"), *rows]))
    if proxies:
        states = {True: "running", False: "stopped"}
        lines = (
            (each["id"], states[each["running"]], each["listen_addr"], each["total_requests"], each["target_url"])
            for each in proxies
        )
        tables.append(columns([("PROXY", "STATE", "ADDRESS", "REQUESTS", "TARGET"), *lines]))
    _say("\n\n".join(tables) or "There are no processes or proxies.")


@command.command()
@click.argument("process_id", metavar="ID")
@click.option("--tail", type=click.IntRange(1, 1_000_000), metavar="N", help="The last so many lines (200).")
@_socket
def logs(process_id: str, tail: int | None, socket: Path | None) -> None:
    """Print what a process printed."""
    with _refusing():
        read = _client(socket).ask("proc", {"action": "output", "process_id": process_id, "tail": tail}, start=False)
    if read["truncated"]:
        click.echo("agentd: earlier output is left out", err=True)
    if read["lines"]:
        _say(read["output"])


def _client(socket: Path | None) -> Client:
    return Client(Caller.here(), socket or click.get_current_context().obj)


def _take_lock(address: Address) -> int:
    deadline = time.monotonic() + _LOCK_PATIENCE  # A client holds it for a moment, to see whether we exist.
    while (lock := address.try_lock()) is None:
        if time.monotonic() > deadline:
            raise Refusal(f"A daemon is already running at {address.path}. `agentd dev stop` ends it.")
        time.sleep(0.01)
    return lock


def _state(process: Json) -> str:
    return f"{process['state']} ({process['exit_code']})" if process["exit_code"] else str(process["state"])


def _say(text: str) -> None:
    click.echo(printable(presentable(text)))


@contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        raise click.ClickException(presentable(str(refusal))) from None
    except BrokenPipeError:
        raise
    except OSError as error:
        raise click.ClickException(f"Cannot use {error.filename or 'the socket'}: {error.strerror}.") from None
