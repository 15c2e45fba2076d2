"""Trying what an instance needs of this machine: its store, its ports and its sandboxes."""

import errno
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlsplit

from agentd.app.doctor.check import Check
from agentd.app.loading import Loaded
from agentd.app.operating import Local
from agentd.app.stores import dial
from agentd.base.errors import ConfigError
from agentd.base.serving import bind
from agentd.base.units import show_size
from agentd.base.urls import is_loopback
from agentd.process.sandbox.policy import NONE, Sandbox
from agentd.process.sandbox.support import why_unenforceable
from agentd.runtime.access import Denied
from agentd.runtime.boot.storage import folder_of
from agentd.runtime.control import ops
from agentd.runtime.settings.network import Place
from agentd.runtime.settings.root import Settings
from agentd.telemetry.log import Log


def check_file_store(loaded: Loaded) -> Check:
    """It makes no store, but opens one that is there."""
    folder = folder_of(loaded.settings, loaded.name)
    path, floor = folder.path.absolute(), loaded.settings.store.file.min_free
    nearest = next(each for each in (path, *path.parents) if os.path.lexists(each))
    try:
        tempfile.TemporaryFile(dir=nearest).close()
        free = shutil.disk_usage(nearest).free
        if folder.database.exists():
            Local(loaded.sources).execute(ops.ListRuns(limit=1))
    except OSError as error:
        return Check("store", "failed", f"{path} cannot be written: {error.strerror}", "Set store.file.path.")
    except Denied as denial:
        return Check("store", "failed", str(denial), "Restore it from a backup, or set store.file.path.")
    found = f"{path} can be written, and has {show_size(free)} free"
    if free < 2 * floor:
        fix = "Runs would be held back. Make room, or lower store.file.min_free."
        return Check("store", "failed" if free < floor else "warning", found, fix)
    return Check("store", "ok", found)


async def check_dialled_store(loaded: Loaded) -> Check:
    kind = loaded.settings.store_kind
    try:
        async with dial(loaded.sources, loaded.name) as store:
            await store.peek()
    except (Denied, ConfigError) as error:
        return Check("store", "failed", str(error), f"Start its server, or correct store.{kind}.")
    return Check("store", "ok", f"the {kind} store answers")


def check_ports(settings: Settings, beside_supervisor: bool) -> Iterator[Check]:
    taken: dict[Place, str] = {}
    for key, place in _places(settings):
        where = place.url if place.path else f"{place.host}:{place.port}"
        if (earlier := taken.setdefault(place._replace(scheme=""), key)) != key and (place.port or place.path):
            yield Check("port", "failed", f"{key} and {earlier} are both {where}", "Give each its own port.")
        elif (error := _why_not_free(place)) is None:
            yield Check("port", "ok", f"{where} is free, for {key}")
        elif error.errno != errno.EADDRINUSE:
            yield Check("port", "failed", f"cannot listen on {where}: {error.strerror or error}", f"Change {key}.")
        elif beside_supervisor:
            yield Check("port", "skipped", f"{where} is in use, as it should be while the instance is running")
        else:
            yield Check("port", "failed", f"{where} is in use", f"Stop the program that has it, or change {key}.")


def _places(settings: Settings) -> Iterator[tuple[str, Place]]:
    for key, place in (("a2a.listen", settings.a2a.listen), ("webhooks.listen", settings.webhooks.listen)):
        if place:
            yield key, place
    if address := settings.observability.metrics_addr:
        yield "observability.metrics_addr", Place("http", *address)
    for server in settings.mcp.servers:
        if server.command and server.endpoint and is_loopback(server.endpoint.value):
            url = urlsplit(server.endpoint.value)
            yield f"the driver {server.name}", Place("http", url.hostname or "", url.port or 80)


def _why_not_free(place: Place) -> OSError | None:
    if place.path:
        return _why_no_socket(place.path)
    try:
        bind(place.host, place.port).close()
    except OSError as error:
        return error
    return None


def _why_no_socket(path: Path) -> OSError | None:
    from agentd.listener.http import bind_path

    try:
        bind_path(path, 0o600).close()
        path.unlink()
    except OSError as error:
        return error
    return None


def check_certificates(settings: Settings, log: Log) -> Iterator[Check]:
    listeners = (
        ("a2a", settings.a2a.listen, settings.a2a.tls, settings.a2a.tls.client_ca),
        ("webhooks", settings.webhooks.listen, settings.webhook_certificate, None),
    )
    for section, place, files, client_ca in listeners:
        if place and place.scheme == "https":
            from agentd.listener.certificates import Certificates

            try:
                names = Certificates(section, files, client_ca, log).names
            except ConfigError as error:
                yield Check("tls", "failed", str(error), f"Correct {section}.tls.")
            else:
                yield Check(
                    "tls", "ok", f"{section}.tls has a key, and a certificate for {', '.join(names) or 'no name'}"
                )


def check_sandboxes(settings: Settings) -> Iterator[Check]:
    for server in settings.mcp.servers:
        if not (server.sandbox or ("dev" in server.args and "--sandbox" in server.args)):
            continue
        if lack := why_unenforceable(server.sandbox.policy() if server.sandbox else Sandbox([], [], (NONE,))):
            yield Check("sandbox", "failed", f"that of {server.name} cannot be enforced: {lack}", "Use a newer kernel.")
        else:
            yield Check("sandbox", "ok", f"this kernel can enforce that of {server.name}")
