"""The `engine` section of the settings."""

from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator

from agentd.base.urls import is_loopback
from agentd.config.fields import Count, FilePath, Section, Shorthand, Word, section, setting
from agentd.runtime.settings.network import Bearer


def _host_and_port(address: str) -> str:
    address = address.strip()
    try:
        parts = urlsplit(f"//{address}")
        if parts.netloc == address and parts.hostname and parts.port and "@" not in address and " " not in address:
            return address
    except ValueError:
        pass
    raise ValueError("is not HOST:PORT. Write it like temporal.example.com:7233.")


def _label(text: str) -> str:
    if not (0 < len(text) <= 100 and text.isprintable() and text == text.strip()):
        raise ValueError("must be 1 to 100 printable characters.")
    return text


Label = Annotated[Word, AfterValidator(_label)]


class EngineTls(Section):
    """TLS for the connection to Temporal."""

    enabled: bool | None = setting(
        None, "By default, it is on unless the address is loopback and nothing below is set."
    )
    cert: FilePath | None = setting(None, "The certificate to show Temporal, in PEM.")
    key: FilePath | None = setting(None, "That certificate's key, unless the same file holds it.")
    server_name: Label | None = setting(None, "The name on Temporal's certificate, if it is not the address's.")


class EngineSettings(Section):
    """The engine that executes runs: this process alone, or a fleet of replicas on Temporal."""

    kind: Literal["local", "temporal"] = setting("local", "With `temporal`, this is one replica of a fleet.")
    address: Annotated[str, AfterValidator(_host_and_port)] = setting("127.0.0.1:7233", "Temporal's `HOST:PORT`.")
    namespace: Label = setting("default", "The Temporal namespace.")
    task_queue: Label = setting("agentd", "The fleet's task queue is `THIS.NAME`, where `NAME` is `agent.name`.")
    capacity: Count | None = setting(
        None, "Runs executing at once on this replica, and so agents making calls. The rest go to others, or wait."
    )
    tls: Annotated[EngineTls, Shorthand("enabled")] = section()
    api_key: Bearer | None = setting(None, "The API key to send Temporal.")

    @property
    def is_fleet(self) -> bool:
        return self.kind == "temporal"

    @property
    def is_on_loopback(self) -> bool:
        return is_loopback(f"//{self.address}")

    @property
    def uses_tls(self) -> bool:
        is_implied = bool(self.tls.model_fields_set) or not self.is_on_loopback
        return is_implied if self.tls.enabled is None else self.tls.enabled
