"""`init` and `resource`: a new project, and new services that come up healthy as they are."""

import json
import re
from pathlib import Path

from agentd.base.values import Json
from agentd.stack.plan import is_name, slug
from agentd.stack.problems import Report, StackError
from agentd.stack.project import DEFAULT_PATHS, Project, read_project
from agentd.stack.root import PROJECT_FILE

_BACKEND = '''\
"""A backend. The stack gives it PORT, and counts it as healthy once GET /health answers 200."""

import json
import os
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

ROUTES = {"/": {"service": "NAME"}, "/health": {"status": "ok"}}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        path = self.path.partition("?")[0]
        body = json.dumps(ROUTES.get(path, {"error": "not found"})).encode()
        self.send_response(200 if path in ROUTES else 404)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
'''
_WORKER = '''\
"""A worker. The stack counts it as healthy once it stays up."""

import time

while True:
    print("NAME is looking for work")
    time.sleep(60)
'''
_MCP = '''\
"""An MCP server, at /mcp. Each function marked @tool is one of its tools."""

from agentd import tool


@tool(read_only=True)
def echo(message: str) -> str:
    """Say a message back. Replace this with tools of your own."""
    return message
'''
_SOURCES = {"backend": _BACKEND, "worker": _WORKER, "mcp": _MCP}


def init(folder: Path) -> Report:
    if (folder / PROJECT_FILE).exists():
        raise StackError.of(
            "COMMAND_FAILED", f"{PROJECT_FILE} exists already.", "Add to it with `agentd stack resource`."
        )
    settings = {"project": {"name": slug(folder.name)}, "discovery": {"paths": DEFAULT_PATHS}}
    return _write(folder, {PROJECT_FILE: _as_json(settings)})


def resource(root: Path, name: str, kind: str, stack: str | None) -> Report:
    project = read_project(root)
    stacks = {service.stack for service in project.services.values()}
    stack = stack or (stacks.pop() if len(stacks) == 1 else "main")
    if not (is_name(name) and is_name(stack)):
        raise StackError.of("USAGE", f"{name!r} in {stack!r} is not a name.", "Use letters, digits, dots, - and _.")
    folder = _place(project, stack, name)
    route = "api", f"/api/{name.removesuffix('-api')}"
    for other in project.services.values():
        if other.name == name or (kind != "worker" and other.route == route):
            raise StackError.of("COMMAND_FAILED", f"{other.file} has that name or its route.", "Choose another name.")
    if (root / folder).exists() and any((root / folder).iterdir()):
        raise StackError.of("COMMAND_FAILED", f"{folder} exists already.", "Choose another name.")
    command = "python3 main.py"
    if kind == "mcp":
        flags = f"--name {name} --port $PORT --allow-host api.{slug(project.name)}.localhost"
        command = f"agentd serve mcp main.py --transport http --stateless {flags}"
    dev = {"command": command, "watch": ["**/*.py"]}
    manifest = {"schemaVersion": 1, "appName": name, "appType": kind, "stack": stack, "dev": dev}
    source = _SOURCES[kind].replace("NAME", name)
    return _write(root, {folder / "main.py": source, folder / "service.json": _as_json(manifest)})


def _place(project: Project, stack: str, name: str) -> Path:
    """Where discovery will find it: in a glob, the last star is the service, and one before it is the stack."""
    for pattern in project.paths:
        parts = [part for part in Path(pattern).parts if part != "service.json"]
        stars = [index for index, part in enumerate(parts) if part in ("*", "**")]
        for index in stars:
            parts[index] = name if index == stars[-1] else stack
        if not any(re.search(r"[*?\[]", part) for part in parts):
            return Path(*parts, "" if stars else name)
    message = f"{PROJECT_FILE}: discovery.paths has no place for a new service."
    raise StackError.of("COMMAND_FAILED", message, f'Add "{DEFAULT_PATHS[0]}" to it.')


def _as_json(value: Json) -> str:
    return json.dumps(value, indent=2) + "\n"


def _write(root: Path, files: dict[Path, str]) -> Report:
    for path, text in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        with (root / path).open("x", encoding="utf-8") as file:
            file.write(text)
    return Report({"ok": True, "files": list(map(str, files))})
