"""What a sandbox allows, as plain data that can be sent to the child which will enter it."""

import ipaddress
import re
from collections.abc import Sequence
from typing import NamedTuple

NONE, ANY = "none", "any"
INSIDE = "SANDBOXED_BY_AGENTD"
"""A variable that is set in every sandbox."""
PROTECTED = "PROTECTED_BY_AGENTD"
"""The variable in which a supervisor gives `agentd dev --sandbox` its hidden and its read-only paths, as JSON."""
LOOPBACK = "localhost", "127.0.0.1", "::1"

_WEB_PORTS = 80, 443
_HOST = re.compile(r"(?:\[(?P<ipv6>[0-9a-f:.]+)\]|(?P<name>(?:\*\.)?[\w-]+(?:\.[\w-]+)*)\.?)(?::(?P<port>\d{1,5}))?")


class Sandbox(NamedTuple):
    """The limits on one program. Every path is absolute, and stands for all that is beneath it."""

    read: Sequence[str] = ()
    write: Sequence[str] = ()
    network: Sequence[str] = (NONE,)
    """`NONE` alone, `ANY` alone, or hosts."""
    hidden: Sequence[str] = ()
    """Neither read nor written, whatever is granted."""
    read_only: Sequence[str] = ()
    """Never written, whatever is granted."""

    @property
    def hosts(self) -> list["Host"]:
        return [Host.parse(each) for each in self.network if each not in (NONE, ANY)]

    def reaches_loopback(self, port: int) -> bool:
        """Port 0 stands for one that is yet to be chosen."""
        return ANY in self.network or any(host.admits("localhost", port) for host in self.hosts)


class Host(NamedTuple):
    """A name, `*.` and a domain, or an address. With no port: 80 and 443, or on loopback every port."""

    name: str
    port: int | None

    @classmethod
    def parse(cls, text: str) -> "Host":
        """Raises `ValueError`."""
        found = _HOST.fullmatch(text.lower()) if text.isascii() else None
        port = int(found["port"]) if found and found["port"] else None
        if not found or (port is not None and not 0 < port < 2**16):
            raise ValueError(f"{text!r} is not a host. Write it like example.com, *.example.com or localhost:5432.")
        return cls(found["name"] or str(ipaddress.IPv6Address(found["ipv6"])), port)

    @property
    def is_loopback(self) -> bool:
        return self.name in LOOPBACK

    def admits(self, name: str, port: int) -> bool:
        if self.is_loopback:
            return name in LOOPBACK and self.port in (None, port)
        is_named = name.endswith(self.name[1:]) if self.name.startswith("*.") else name == self.name
        return is_named and port in ([self.port] if self.port else _WEB_PORTS)


def check_network(network: Sequence[str]) -> None:
    """Raises `ValueError` unless it is fit to be a sandbox's `network`."""
    for each in network:
        if each.lower() not in (NONE, ANY):
            Host.parse(each)
        elif len(network) > 1 or not each.islower():
            raise ValueError(f"is {NONE}, {ANY} or a list of hosts. Write {each.lower()} alone.")
