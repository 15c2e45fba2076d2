"""Whether a call may go where its arguments send it: `security.destinations`. No IO."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from itertools import pairwise
from pathlib import PurePath
from typing import Annotated, Literal

from pydantic import AfterValidator

from agentd.base.addresses import Address, addresses_in, texts_in, undisguised, url, whole_address
from agentd.base.destinations import destinations_of
from agentd.base.effects import SendHttp
from agentd.base.outcomes import Tool
from agentd.base.patterns import lazy_pattern
from agentd.base.provenance import Caller
from agentd.base.text import clip, count
from agentd.base.values import Json, as_text
from agentd.config.fields import Many, Section, Word, setting
from agentd.tools.policy import tags_of
from agentd.tools.settings import Server

_MOST_NAMED = 10
_HOST_AND_PATH = lazy_pattern(r"(?P<host>(?:[a-z0-9+*]+://)?[^/?#]*)(?P<path>.*)", re.DOTALL)
_SOUND_HOST = lazy_pattern(r"(?:[a-z0-9+]+://)?(?:[\w.-]+|\[[0-9a-f:.]+\])(?::[0-9]+)?")
_PORT = lazy_pattern(r":[0-9]+$")
_LOOPBACK = lazy_pattern(r"(?:localhost|127(?:\.[0-9]{1,3}){3}|\[::1\])(?::[0-9]+)?")
_CARRIERS = {"body", "data", "query", "params", "headers", "cookies", "json", "payload"}
"""Arguments that a tool sends along with a request for a URL."""


def _glob(text: str) -> str:
    if text != "*" and not re.search(r"[@.:0-9]|localhost|^[A-Z]{2}\*", text):
        raise ValueError(f"{text!r} can match no address. Write it like '*@example.com', 'example.com' or '+4179*'.")
    return text


class DestinationSettings(Section):
    """Where an agent may send things, once it has read untrusted text."""

    allow: Many[Annotated[Word, AfterValidator(_glob)]] = setting(
        [], "Globs over addresses that are always known, such as `*@example.com` or `https://api.example.com/v1/*`."
    )
    unknown: Literal["ask", "deny", "allow"] = setting("ask", "What becomes of a call to any other of unknown origin.")

    def allows(self, address: Address) -> bool:
        return any(_matches(address, glob) for glob in self.allow)

    def is_known(self, address: Address, caller: Caller) -> bool:
        return self.allows(address) or caller.sighting(address).is_known

    def unknown_in(self, value: Json, caller: Caller) -> list[Address]:
        """The addresses of unknown origin anywhere in the value, even in the middle of a text."""
        found = {each.key: each for text in texts_in(value) for each in _wherever_in(text)}
        return [address for address in found.values() if not self.is_known(address, caller)]

    def unknown_destinations(
        self, tool: Tool, server: Server, arguments: dict[str, Json], is_chosen: bool, caller: Caller
    ) -> list[Address]:
        """Those that need a person's word. Unless the call `is_chosen` by a model, it is the operator's own step."""
        is_by_model = caller.taint and (is_chosen or caller.has_model_text)
        if self.unknown == "allow" or not is_by_model or not (destinations := destinations_of(arguments)):
            return []
        tags = tags_of(tool.name, server)
        if not tags & {"egress", "untrusted_input"}:
            return []
        if tool.read_only and "egress" not in tags:  # To look an address up is not to write to it.
            destinations = [each for each in destinations if each.kind == "url"]
        if _is_agentd_dev(server):
            destinations = [each for each in destinations if not _is_loopback(each)]
        unknown = [each for each in destinations if not self.is_known(each, caller)]
        if not is_chosen:
            unknown = [each for each in unknown if _is_models_choice(each, caller)]
        if unknown and _only_follows(tool, arguments):
            return [each for each in unknown if not caller.sighting(each).is_link]
        return unknown

    def unknown_in_request(self, request: SendHttp, arguments: dict[str, Json], caller: Caller) -> list[Address]:
        """Those that a tainted model gave an `http` step. `arguments` has its URL, query and body as text."""
        if self.unknown == "allow":
            return []
        carried = {name: arguments[name] for name in ("query", "body") if name in arguments}
        is_read = request.method in ("GET", "HEAD") and "body" not in carried
        found = [each for each in destinations_of(carried) if _is_models_choice(each, caller)]
        if is_read:  # To look an address up is not to write to it.
            found = [each for each in found if each.kind == "url" and not caller.sighting(each).is_link]
        for target in destinations_of({"url": arguments["url"]}) if _has_open_host(request) else ():
            sighting = caller.sighting(target)
            only_follows = is_read and not carried and sighting.is_link
            if self._is_aimed_by_model(target, caller) and not (sighting.is_given or only_follows):
                found.append(target)
        return [each for each in found if not self.is_known(each, caller)]

    def _is_aimed_by_model(self, target: Address, caller: Caller) -> bool:
        """Whether a tainted model wrote the whole URL, or the domain of an unknown host in it."""
        host = _host_and_path(target)[0]
        domain = ".".join(_PORT.sub("", host).split(".")[-2:])
        if caller.is_from_model(target):
            return True
        is_accounted_for = self.is_known(url(host), caller) or caller.sighting(url(host)).is_given
        return caller.is_from_model(url(domain)) and not is_accounted_for


def default_destinations() -> DestinationSettings:
    return DestinationSettings.model_validate({})


def origins(addresses: list[Address], caller: Caller) -> str:
    """Says where each first appeared, for a person."""
    sentences = []
    for address in addresses[:_MOST_NAMED]:
        if where := caller.sighting(address).first_seen:
            origin = f"it first appeared in {where}"
        else:
            origin = "the model wrote it" + (f", after reading {caller.taint}" if caller.taint else "")
        sentences.append(f"{_shown(address)} is of unknown origin: {origin}.")
    if rest := addresses[_MOST_NAMED:]:
        sentences.append(f"The same goes for {count(len(rest), 'other')}.")
    return " ".join(sentences)


def line_to_allow(addresses: list[Address]) -> str:
    globs = [re.sub(r"[*?\[]", r"[\g<0>]", _shown(address)) for address in addresses[:_MOST_NAMED]]
    return f"To allow this always, set security.destinations.allow: {as_text(globs)}"


def _shown(address: Address) -> str:
    """Invisible characters are spelled out, or it could pass for another."""
    return clip(address.text if address.text.isprintable() else ascii(address.text)[1:-1], 300)


def _wherever_in(text: str) -> Iterator[Address]:
    yield from addresses_in(text)
    if (plain := undisguised(text)) != text:
        written = {undisguised(address.key) for address in addresses_in(text)}
        yield from (address for address in addresses_in(plain) if address.key not in written)


def _matches(address: Address, glob: str) -> bool:
    """A glob is for one kind of address, and its `*` never reaches from a host into a path."""
    if glob == "*":
        return True
    if "@" in glob and "/" not in glob:
        is_sound = address.kind == "email" and whole_address(address.key) is not None
        return is_sound and fnmatchcase(address.key, glob.lower())
    if re.fullmatch(r"[\w +()*?-]+", glob) and glob != "localhost" and address.kind == "number":
        return fnmatchcase(address.key, re.sub(r"[ +()-]", "", glob).upper())
    if address.kind != "url" or not re.search(r"[.:]|localhost", glob):
        return False
    (host, path), (host_glob, path_glob) = _host_and_path(address), _host_and_path(url(glob))
    if not _SOUND_HOST.fullmatch(host):
        return False
    if not (fnmatchcase(host, host_glob) or fnmatchcase(_PORT.sub("", host), host_glob)):
        return False
    climbs = ".." in re.split(r"[/\\]", undisguised(path))
    return not path_glob or (not climbs and (fnmatchcase(path, path_glob) or fnmatchcase(f"{path}/", path_glob)))


def _host_and_path(address: Address) -> tuple[str, str]:
    parts = _HOST_AND_PATH.fullmatch(address.key)
    assert parts is not None
    return parts["host"], parts["path"]


def _is_models_choice(address: Address, caller: Caller) -> bool:
    return caller.is_from_model(address) and not caller.sighting(address).is_given


def _has_open_host(request: SendHttp) -> bool:
    """Whether a value may have chosen the URL's host. Of several parts, the first is the operator's own."""
    first, *rest = request.url
    if not isinstance(first, str):
        return False
    whole = "".join(part for part in request.url if isinstance(part, str))
    return not rest or _host_and_path(url(first))[0] != _host_and_path(url(whole))[0]


def _is_loopback(address: Address) -> bool:
    return address.kind == "url" and _LOOPBACK.fullmatch(_host_and_path(address)[0]) is not None


def _is_agentd_dev(server: Server) -> bool:
    words = [PurePath(str(word)).name for word in (server.command or "", *server.args)]
    return ("agentd", "dev") in pairwise(words)


def _only_follows(tool: Tool, arguments: dict[str, Json]) -> bool:
    """Whether the call takes nothing to its links: its other arguments are numbers, flags or set choices.

    A read-only tool may also be given text, such as a question about the page.
    """
    properties = tool.schema.get("properties")
    for name, value in arguments.items():
        schema = properties.get(name) if isinstance(properties, dict) else None
        is_choice = value == "GET" or (isinstance(schema, dict) and _offers(schema, value))
        is_aside = tool.read_only and not isinstance(value, dict) and name.lower() not in _CARRIERS
        if not (is_choice or is_aside or _is_mute(value) or _is_only_links(name, value)):
            return False
    return True


def _offers(schema: dict[str, Json], value: Json) -> bool:
    choices = schema.get("enum")
    return value == schema.get("default") or (isinstance(choices, list) and value in choices)


def _is_mute(value: Json) -> bool:
    return not value or isinstance(value, bool | int | float)


def _is_only_links(name: str, value: Json) -> bool:
    items = value if isinstance(value, list) else [value]
    return all([each.text for each in destinations_of({name: item}) if each.kind == "url"] == [item] for item in items)
