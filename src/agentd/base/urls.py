"""Which URLs agentd will dial."""

import re
from ipaddress import ip_address
from urllib.parse import urlsplit

UNIX = "unix://"


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def check_url(url: str) -> None:
    """Raises `ValueError` unless the URL is `https://`, or `http://` on loopback."""
    try:
        parts = urlsplit(url)
        sound = parts.scheme in ("http", "https") and parts.port != 0 and (parts.hostname or "").encode("idna")
    except ValueError:
        sound = False
    if not sound or " " in url or not url.isprintable():
        raise ValueError(f"{show_url(url)!r} is not an https:// URL, or an http:// one on loopback.")
    if parts.password is not None:
        raise ValueError("a URL may not hold a password. Send it in a header, as {{secret:NAME}}.")
    if parts.scheme == "http" and not is_loopback(url):
        raise ValueError(f"{show_url(url)} is plain http:// off loopback. Use https://, or a local tunnel.")


def show_url(url: str) -> str:
    """The URL without its query, fragment and user, where credentials hide."""
    return re.sub(r"(^|://)[^/]*@", r"\1", re.split("[?#]", url, maxsplit=1)[0])
