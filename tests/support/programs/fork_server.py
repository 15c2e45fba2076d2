"""Imports what one kind of `agentd` command needs, and then runs the command in a fork for each request.

    fork_server.py COMMAND KIND DESCRIPTOR

A request is four descriptors, sent to the socket at DESCRIPTOR: a connection, then stdin, stdout and stderr. The
connection gives a line of JSON with the arguments, folder, environment and cap on memory. It gets the pid, and later
the exit code.
"""

import gc
import json
import os
import resource
import runpy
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


def fork_for_each(requests):
    """Returns a request's descriptors in each fork. The server itself exits when the socket closes."""
    while descriptors := socket.recv_fds(requests, 1, 4)[1]:
        if os.fork() == 0:
            requests.close()
            return descriptors
        for descriptor in descriptors:
            os.close(descriptor)
        reap()
    reap()
    os._exit(0)


def reap():
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def fork_and_report(connection, stdio):
    """Returns in the command's process. Its parent stays to report on it."""
    if (pid := os.fork()) == 0:
        os.close(connection)
        return
    for descriptor in stdio:
        os.close(descriptor)
    with suppress(BrokenPipeError):
        os.write(connection, b"%d\n" % pid)
        os.write(connection, b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
    os._exit(0)


def become(command, stdio, arguments, folder, env, memory_cap):
    resource.setrlimit(resource.RLIMIT_DATA, memory_cap)
    for number, descriptor in enumerate(stdio):
        os.dup2(descriptor, number)
        os.close(descriptor)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(env)
    sys.argv = [command, *arguments]
    runpy.run_path(command, run_name="__main__")


def main(command, kind, descriptor):
    sys.path[0] = str(Path(command).parent)
    gc.disable()
    {"agent": import_for_an_agent, "serve": import_for_serving}[kind]()
    gc.freeze()
    gc.enable()
    connection, *stdio = fork_for_each(socket.socket(fileno=int(descriptor)))
    with os.fdopen(connection, "rb", closefd=False) as lines:
        request = json.loads(lines.readline())
    fork_and_report(connection, stdio)
    become(command, stdio, **request)


main(*sys.argv[1:])
