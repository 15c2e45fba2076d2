"""An HTTP server's TLS, from files that may be renewed while it runs."""

import ssl
from pathlib import Path

from cryptography import x509

from agentd.base.errors import ConfigError
from agentd.runtime.boot.reload import stamps_of
from agentd.runtime.settings.network import Certificate
from agentd.telemetry.log import Log


class Certificates:
    """A server's TLS context, which is loaded again at the first handshake after its files have changed.

    Files that do not load, such as half a renewal, change nothing.
    """

    def __init__(self, section: str, files: Certificate, client_ca: Path | None, log: Log) -> None:
        assert files.cert and files.key
        self._section = section
        self._cert, self._key, self._client_ca = files.cert, files.key, client_ca
        self._log = log
        self._stamps = stamps_of(filter(None, (files.cert, files.key, client_ca)))
        self._current, self.names = self._load()
        self.context = self._current
        self.context.sni_callback = self._on_hello

    def _on_hello(self, connection: ssl.SSLSocket | ssl.SSLObject, *_: object) -> None:
        if (stamps := stamps_of(self._stamps)) != self._stamps:
            self._stamps = stamps
            try:
                self._current, self.names = self._load()
                self._log.info("tls.reloaded", cert=str(self._cert))
            except ConfigError as error:
                self._log.warn("config.warning", problem=f"{error} The old certificate stays.")
        connection.context = self._current

    def _load(self) -> tuple[ssl.SSLContext, list[str]]:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.options |= ssl.OP_NO_TICKET  # A resumed session would outlive a change of authority.
        context.num_tickets = 0
        wanted = "cert and key are not a PEM certificate and its unencrypted key"
        try:
            context.load_cert_chain(self._cert, self._key, password="")
            names = _names_in(self._cert)
            if self._client_ca:
                wanted = "client_ca is not a PEM certificate"
                context.load_verify_locations(self._client_ca)
                context.verify_mode = ssl.CERT_OPTIONAL  # The card is open, and a token may do instead.
        except (OSError, ValueError) as error:
            reason = getattr(error, "reason", None) or getattr(error, "strerror", None) or "unreadable"
            raise ConfigError(f"{self._section}.tls: {wanted} ({reason.lower().replace('_', ' ')}).") from None
        return context, names


def _names_in(path: Path) -> list[str]:
    extensions = x509.load_pem_x509_certificate(path.read_bytes()).extensions
    found = [each.value for each in extensions if isinstance(each.value, x509.SubjectAlternativeName)]
    names = [name.value for each in found for name in each if isinstance(name, x509.DNSName | x509.IPAddress)]
    return [f"[{name}]" if ":" in str(name) else str(name).lower() for name in names]
