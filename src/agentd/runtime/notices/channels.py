"""The channels, as Apprise reaches them. Apprise is slow to load and it blocks, so all of this runs off the loop."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING
from urllib.parse import unquote

from agentd.base.errors import ConfigError, explain
from agentd.base.redaction import Redactor
from agentd.runtime.notices.outbox import channel_id
from agentd.runtime.notices.rendering import Message
from agentd.runtime.settings.notify import ChannelSettings

if TYPE_CHECKING:
    from apprise import NotifyBase

_LONGEST_BODY = 20_000
_ROOM_FOR_ESCAPES = 0.75


class Channel:
    """One Apprise URL. `name` says which without giving the URL away."""

    def __init__(self, name: str, service: "NotifyBase", url: str) -> None:
        self.name = name
        self.room = int(min(service.body_maxlen, _LONGEST_BODY) * _ROOM_FOR_ESCAPES)
        """How many characters a message can safely have."""
        self._service = service
        parts = {url, *re.split(r"[/:@?&=]", url)}
        self._redactor = Redactor(("url", each) for part in parts for each in (part, unquote(part)))

    def send(self, message: Message) -> str | None:
        """Blocks until the service has answered. Returns why it did not take the message, if it did not."""
        from apprise import Apprise, NotifyFormat

        try:
            # With no format, Apprise would pass markup on, and make mentions of it.
            result = Apprise(self._service).notify(message.body, message.title, message.tone, NotifyFormat.TEXT)
            if result:
                return None
            reasons = dict.fromkeys(line.message for line in result.logs() if line.level in ("WARNING", "ERROR"))
            error = " ".join(reasons) or "the service did not take it"
        except Exception as failure:  # One of some two hundred plugins, none of which may end the supervisor.
            error = explain(failure)
        return self._redactor.with_stars(error)


def open_channels(rules: Sequence[ChannelSettings]) -> dict[str, Channel]:
    """The channels, by their ids. Nothing is sent. Raises `ConfigError`, which never quotes a URL."""
    channels: dict[str, Channel] = {}
    problems = []
    for number, rule in enumerate(rules):
        try:
            service = _service_at(rule.to.value)
        except ValueError as error:
            problems.append(f"notify[{number}].to: {error} See https://github.com/caronc/apprise/wiki")
        else:
            name = f"notify[{number}] ({service.service_name})"
            channels.setdefault(channel_id(rule), Channel(name, service, rule.to.value))
    if problems:
        raise ConfigError(*problems)
    return channels


def _service_at(url: str) -> "NotifyBase":
    from apprise import Apprise, AppriseAsset, OverflowMode
    from apprise.plugins import N_MGR

    # Its defaults would have each message show Apprise's name, and load its logo from GitHub.
    asset = AppriseAsset(app_id="agentd", app_desc="agentd", image_url_mask="", image_url_logo="", async_mode=False)
    scheme, is_url, _ = url.lower().partition("://")
    if not is_url:
        raise ValueError("is not a URL. Write it like slack://TOKEN_A/TOKEN_B/TOKEN_C.")
    try:
        service = Apprise.instantiate(url, asset)
    except Exception:  # Its text may quote the URL.
        service = None
    if service is not None:
        if service.overflow_mode == OverflowMode.UPSTREAM:  # The service would refuse a long message at every try.
            service.overflow_mode = OverflowMode.SPLIT
        return service
    if scheme in ("http", "https"):
        raise ValueError("is not the webhook of a service that Apprise knows. To post JSON to it, begin with jsons://.")
    if scheme not in N_MGR:
        raise ValueError("begins with no scheme that Apprise knows, such as slack://, mailtos:// or ntfys://.")
    if not N_MGR[scheme].enabled:
        raise ValueError(f"{scheme}:// needs a package that is not installed.")
    raise ValueError(f"is not a whole {scheme}:// URL.")
