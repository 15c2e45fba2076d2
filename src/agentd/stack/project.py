"""Finding a project, and the manifests and secrets in it."""

import glob
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, NamedTuple

from msgspec import Meta

from agentd.base.errors import ConfigError
from agentd.stack.fields import Fields, unreadable
from agentd.stack.manifest import read_manifest
from agentd.stack.plan import Service
from agentd.stack.problems import Problem, StackError
from agentd.stack.root import PROJECT_FILE

MAX_SERVICES = 200
DEFAULT_PATHS = ("services/*/*",)
_DEPTH = 2

_Globs = Annotated[tuple[Annotated[str, Meta(pattern=r"^[^\x00\\]+\Z", max_length=500)], ...], Meta(max_length=100)]


class Project(NamedTuple):
    """A project as its files describe it, with the warnings from reading them."""

    root: Path
    name: str
    paths: tuple[str, ...]
    services: dict[str, Service]
    warnings: list[str]

    def dotenv(self, environ: Mapping[str, str]) -> dict[str, str]:
        if not (file := self.root / ".env").is_file():
            return {}
        from agentd.config.dotenv import read_dotenv

        try:
            return {name: str(value) for name, value in read_dotenv(file, defaults=environ).items()}
        except ConfigError as error:
            raise unreadable(error, self.root) from None


def read_project(root: Path) -> Project:
    """Raises `StackError`, with the problems of every manifest."""
    fields = Fields.read(root / PROJECT_FILE, root, warnings := list[str]())
    about, discovery = fields.within("project"), fields.within("discovery")
    fields.find("schemaVersion")
    name = about.take("name", str, "text") or root.name
    paths = discovery.take("paths", _Globs, 'a list like ["services/*/*"]') or DEFAULT_PATHS
    for each in (fields, about, discovery):
        each.finish()
    project, problems = Project(root, name, paths, {}, warnings), list[Problem]()
    for path in find_manifests(root, paths):
        try:
            _add(read_manifest(path, root, warnings), project.services)
        except StackError as error:
            problems += error.problems
    if problems:
        raise StackError(*problems)
    return project


def find_manifests(root: Path, patterns: tuple[str, ...]) -> list[Path]:
    found: dict[Path, Path] = {}
    for pattern in patterns:
        for match in sorted(glob.glob(pattern.removesuffix("service.json") or ".", root_dir=root, recursive=True)):  # noqa: PTH207
            if "node_modules" not in Path(match).parts:
                for path in _manifests_in(root / match, _DEPTH):
                    found.setdefault(path.resolve(), path)
            if len(found) > MAX_SERVICES:
                message = f"{PROJECT_FILE}: there are more than {MAX_SERVICES} services, which is the limit."
                raise StackError.of("INVALID_MANIFEST", message, "Narrow discovery.paths.")
    return list(found.values())


def _manifests_in(folder: Path, depth: int) -> Iterator[Path]:
    try:
        entries = sorted(folder.iterdir())
    except OSError:  # It is a file, or not ours to read.
        return
    if (manifest := folder / "service.json") in entries:
        yield manifest
    for entry in entries if depth else ():
        if entry.name != "node_modules" and not entry.name.startswith("."):
            yield from _manifests_in(entry, depth - 1)


def _add(service: Service, services: dict[str, Service]) -> None:
    for other in services.values():
        if other.name == service.name:
            message = f"{service.file}: the name {service.name} is also that of {other.file}."
            raise StackError.of("INVALID_MANIFEST", message, "Give one of them another appName.")
        if service.route and other.route == service.route:
            message = f"{service.file}: the route {service.route[1] or '/'} is also that of {other.file}."
            raise StackError.of("INVALID_MANIFEST", message, "Give one of them another apiPath or basePath.")
    services[service.name] = service
