"""Reading a `service.json`."""

import json
import os
import re
from collections.abc import Iterator
from itertools import chain, islice, product
from pathlib import Path
from typing import Annotated, Literal, get_args

from msgspec import Meta

from agentd.stack.fields import Fields, shown
from agentd.stack.plan import MAX_NAME, NAME, Restart, Service, Type

_Name = Annotated[str, Meta(pattern=NAME.replace("$", r"\Z"), max_length=MAX_NAME)]
_Text = Annotated[str, Meta(pattern=r"^\s*[^\s\x00][^\x00]*\Z")]
_Path = Annotated[str, Meta(pattern=r"^/[!-~]*\Z", max_length=1000)]
_Route = Annotated[str, Meta(pattern=r"^[A-Za-z0-9/._~-]+\Z", max_length=1000)]
_Port = Annotated[int, Meta(ge=1, le=65535)] | Annotated[str, Meta(pattern=r"^[1-9][0-9]{0,4}\Z")]
_Glob = Annotated[str, Meta(pattern=r"^(?!!?/)[^\x00\\]+\Z", max_length=500)]
_Image = Annotated[str, Meta(pattern=r"^[A-Za-z0-9][!-~]*\Z")]

_MAX_GLOBS = 100
_A_NAME = f"up to {MAX_NAME} letters, digits, dots, - and _"
_A_PATH = 'a path like "/health"'
_VARIABLE = r"[A-Za-z_][A-Za-z0-9_.-]*"


def read_manifest(path: Path, root: Path, warnings: list[str]) -> Service:
    fields, folder = Fields.read(path, root, warnings), path.parent
    fields.take("schemaVersion", Literal[1, "1"], "1, the only version that this agentd reads")
    if (name := fields.take("appName name", _Name, _A_NAME)) is None:
        raise fields.error("appName", "is missing.", f'Add "appName": {json.dumps(folder.name)}.')
    kind = fields.take("appType type", Type, f"one of {', '.join(get_args(Type))}", "backend")
    if (port := int(fields.take("port", _Port | Literal[0], "a number from 1 to 65535", 0))) > 65535:
        raise fields.error("port", "must be a number from 1 to 65535.", "Choose another, or leave it out.")
    dev, secrets, build = fields.within("dev"), fields.within("secrets"), fields.within("build")
    dockerfile, context = _build(fields, build, folder)
    health_path = _health_path(fields, kind)
    service = Service(
        name=name,
        stack=fields.take("stack", _Name, _A_NAME, folder.parent.name),
        type=kind,
        folder=str(folder),
        file=shown(path, root),
        port=port or None,
        depends_on=fields.take("dependsOn dependencies", tuple[str, ...], "a list of services or stacks", ()),
        health_path=health_path,
        params=_params(fields.within("params envVars"), port),
        required_secrets=secrets.take("required", tuple[str, ...], "a list of names", ()),
        optional_secrets=secrets.take("optional", tuple[str, ...], "a list of names", ()),
        command=dev.take("command", _Text, "a line for the shell"),
        watch=_watch(dev),
        image=fields.take("image", _Image, 'the name of an image, like "redis:7"'),
        dockerfile=dockerfile,
        context=context,
        restart=fields.take("restart", Restart, f"one of {', '.join(get_args(Restart))}", "unless-stopped"),
        route=_route(fields, name, kind, health_path),
    )
    if features := fields.take("featuresEnabled", tuple[str, ...], "a list of names"):
        fields.warn("featuresEnabled", f"asks for {', '.join(features[:20])}, which agentd does not provide.")
    if kind == "migrator" and fields.find("restart") and service.restart != "no":
        fields.warn("restart", "is passed over, since a migrator runs once.")
    for each in (fields, dev, secrets, build):
        each.finish()
    return service


def _health_path(fields: Fields, kind: Type) -> str | None:
    """`None` if it is not to be asked over HTTP."""
    key = fields.find("healthCheckPath", "healthCheck")
    if key == "healthCheck" and isinstance(fields.table[key], dict):
        check = fields.within(key)
        path, is_enabled = check.take("path", _Path, _A_PATH), check.take("enabled", bool, "true or false", True)
        check.finish()
    else:
        path, is_enabled = key and fields.take(key, _Path, _A_PATH), True
    if kind in ("worker", "migrator"):
        if key and is_enabled:
            fields.warn(key, f"is passed over, since a {kind} is not asked over HTTP.")
        return None
    return str(path or ("/" if kind == "frontend" else "/health")) if is_enabled else None


def _watch(dev: Fields) -> tuple[str, ...]:
    """Its globs, with each choice in braces spelt out."""
    watch = dev.take("watch", tuple[_Glob, ...] | _Glob | bool, 'globs from the service\'s folder, like ["src/**"]', ())
    if isinstance(watch, bool):
        watch = "." if watch else ()
    patterns = (watch,) if isinstance(watch, str) else watch
    globs = tuple(islice(chain.from_iterable(map(_choices, patterns)), _MAX_GLOBS + 1))
    if len(globs) > _MAX_GLOBS:
        raise dev.error("watch", f"makes more than {_MAX_GLOBS} globs, which is the limit.", "Name whole folders.")
    return globs


def _choices(pattern: str) -> Iterator[str]:
    parts = re.split("{([^{}]*)}", pattern)
    return map("".join, product(*(part.split(",") if index % 2 else [part] for index, part in enumerate(parts))))


def _params(fields: Fields, port: int) -> dict[str, str]:
    params = {}
    for name in fields.table:
        if not re.fullmatch(_VARIABLE, name):
            raise fields.error(name, "is not a name for a variable.", "Use letters, digits and _.")
        shape = Annotated[str, Meta(pattern=r"^[^\x00]*\Z")] | bool | int
        if (value := fields.take(name, shape, "text in quotes, a whole number, true or false")) is not None:
            params[name] = value if isinstance(value, str) else json.dumps(value)
    if params.get("PORT", str(port)) != str(port):
        raise fields.error("PORT", "is not the service's port.", 'Remove it, and give the number as "port".')
    return params


def _build(fields: Fields, build: Fields, folder: Path) -> tuple[str | None, str | None]:
    """The Dockerfile and the context. Both are relative to the service's folder."""
    outer, inner = (each.take("dockerfile", _Text, "a path") for each in (fields, build))
    if outer and inner and outer != inner:
        fields.warn("dockerfile", "is passed over, since build.dockerfile is given too.")
    context = build.take("context", _Text, "a path")
    if not (outer or inner or context):
        return None, None
    context = os.path.normpath(folder / (context or "."))
    return os.path.normpath(folder / (inner or outer or Path(context, "Dockerfile"))), context


def _route(fields: Fields, name: str, kind: Type, health_path: str | None) -> tuple[Literal["api", "app"], str] | None:
    if kind not in ("backend", "frontend", "mcp", "bring-your-own"):
        return None
    given = fields.take("basePath" if kind == "frontend" else "apiPath basePath", _Route, 'a path like "/api/shop"')
    if kind == "frontend":
        return "app", f"/{(given or name).strip('/')}".rstrip("/")
    if kind == "bring-your-own" and not (given or health_path):
        return None
    return "api", f"/{(given or 'api/' + name.removesuffix('-api')).strip('/')}".rstrip("/")
