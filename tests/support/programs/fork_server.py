"""Imports what one kind of `agentd` command needs, and then runs a command in a fork for each connection.

    fork_server.py KIND DESCRIPTOR

It listens on the socket at DESCRIPTOR until its stdin closes. `request` in `fork_client.py` says what a connection
brings. It gets a line with the pid, and later one with the exit code.
"""

import fcntl
import gc
import json
import os
import resource
import runpy
import select
import socket
import sys
from contextlib import suppress
from importlib import import_module
from pathlib import Path


def import_for_an_agent():
    from agentd.tools.sdk_import import import_client

    import_client()
    for module in ("cli.job", "app.invoking", "app.launch", "app.serving", "config.parsing", "listener.listener"):
        import_module(f"agentd.{module}")
    for module in ("remote_host", "orders", "results"):
        import_module(f"agentd.app.library.{module}")
    for module in ("agentd.tools.http", "anyio._backends._asyncio", "httpcore2", "jsonschema", "psutil"):
        import_module(module)
    build_models()


def build_models():
    """Each command would build anew those that it uses, of the settings and of the MCP SDK."""
    from pydantic import BaseModel

    models = [BaseModel]
    for model in models:
        models += model.__subclasses__()
    for model in set(models) - {BaseModel}:
        model.model_rebuild(raise_errors=False)


def import_for_serving():
    for module in ("cli.serve", "serve.running", "serve.mcp.server"):
        import_module(f"agentd.{module}")


def fork_for_each(listener):
    """Returns a connection in each fork."""
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        connection, _ = listener.accept()
        if os.fork() == 0:
            listener.close()
            return connection
        connection.close()
        reap()
    reap()
    os._exit(0)


def reap():
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def fork_and_report(connection, descriptors):
    """Returns in the command's process. Its parent stays to report on it."""
    if (pid := os.fork()) == 0:
        connection.close()
        return
    for descriptor in descriptors:
        os.close(descriptor)
    with suppress(BrokenPipeError):
        connection.sendall(b"%d\n" % pid)
        connection.sendall(b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
    os._exit(0)


def renumber(descriptors, numbers):
    out_of_the_way = [fcntl.fcntl(each, fcntl.F_DUPFD, max(numbers) + 1) for each in descriptors]
    for descriptor in descriptors:
        os.close(descriptor)
    for descriptor, number in zip(out_of_the_way, numbers, strict=True):
        os.dup2(descriptor, number)
        os.close(descriptor)


def become(arguments, folder, env, memory_cap):
    resource.setrlimit(resource.RLIMIT_DATA, memory_cap)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(env)
    if arguments[0] == "-m":
        sys.argv = arguments[1:]
        runpy.run_module(arguments[1], run_name="__main__", alter_sys=True)
    else:
        sys.argv = arguments
        runpy.run_path(arguments[0], run_name="__main__")


def main(kind, descriptor):
    sys.path[0] = str(Path(sys.executable).parent)
    gc.disable()
    {"agent": import_for_an_agent, "serve": import_for_serving}[kind]()
    gc.freeze()
    gc.enable()
    connection = fork_for_each(socket.socket(fileno=int(descriptor)))
    descriptors = socket.recv_fds(connection, 1, 16)[1]
    with connection.makefile("rb") as lines:
        request = json.loads(lines.readline())
    fork_and_report(connection, descriptors)
    renumber(descriptors, request.pop("numbers"))
    become(**request)


main(*sys.argv[1:])
