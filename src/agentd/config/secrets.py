"""Secrets in settings: `{{secret:NAME}}` and `{{secret-file:PATH}}`, and where a literal one is allowed."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, ValidationInfo

from agentd.base.redaction import SHORTEST
from agentd.base.urls import check_url
from agentd.base.values import Json
from agentd.config import local
from agentd.config.credentials import (
    is_credential,
    is_given_away,
    parts_of,
    scheme_before,
    secrets_in,
    secrets_in_arguments,
)
from agentd.config.fields import Many, Word, parsed, resolve_path, text_of, word_of
from agentd.config.files import read_file
from agentd.config.origin import Origin, Text, origin_of

REFERENCE = re.compile(r"\{\{\s*(secret|secret-file):\s*([^{}]*[^{}\s])\s*\}\}")
_OPENING = re.compile(r"\{\{\s*secret")
_SCHEME = re.compile(r"^(bearer|basic|token) +", re.IGNORECASE)
_SHELL_VARIABLE = re.compile(r"(?:\w+ )?\$\{([A-Za-z_]\w*)\}")
_SWITCHES = {"true", "false", "yes", "no", "on", "off", "none", "0", "1"}
_URL_CREDENTIAL = re.compile(r"://([^/:@\s]*):(?!\d+\?[\w+-]+=)([^/@\s]+)@|[?&]([\w.-]+)=([^&#\s]+)")


@dataclass(frozen=True)
class Secret:
    """Text that may hold a secret, and so never prints."""

    value: str

    def __repr__(self) -> str:
        return "***"


@dataclass
class Vault:
    """Resolves references while settings are validated, and collects every secret for the redactor."""

    environ: Mapping[str, str]
    found: set[tuple[str, str]] = field(default_factory=set)

    def expand(self, text: str) -> str:
        if mentions_secret(REFERENCE.sub("", text)):
            raise ValueError("has a broken reference. Write {{secret:NAME}} or {{secret-file:PATH}}.")
        return REFERENCE.sub(lambda match: self._resolve(match[1], match[2], origin_of(text)), text)

    def read(self, path: Path) -> str:
        if not (value := read_file(path).strip()):
            raise ValueError(f"{path} is empty.")
        self._note(path.name, value)
        return value

    def credential(self, name: str, text: str) -> str:
        """The value of a setting that is known to be a credential."""
        if mentions_secret(text) or not text:
            return self.expand(text)
        if not origin_of(text).literal_secrets:
            _refuse_shell_variable(text)
            raise ValueError(f"{name} is a literal secret. Write {{{{secret:NAME}}}} or {{{{secret-file:PATH}}}}.")
        self._note(name, text.strip())
        return str(text)

    def named(self, name: str, text: str) -> str:
        """The value of a header or variable, whose name says whether it is a credential."""
        if is_credential(name) and text.lower() not in _SWITCHES:
            return self.credential(name, text)
        if not origin_of(text).literal_secrets:
            _refuse_shell_variable(text)
        for found in _URL_CREDENTIAL.finditer(literal := REFERENCE.sub("", text)):
            user, password, parameter, value = found.groups("")
            if password and is_given_away(password, scheme := scheme_before(literal, found.start()), user):
                password = scheme + found[0]
            if password or is_credential(parameter):
                self.credential(parameter or name, Text(password or value, origin_of(text)))
        return self.expand(text)

    def passed_on(self, name: str, text: str) -> str:
        """Like `named`, for a value that a server is given and may echo. What looks secret in it is redacted too."""
        value = self.named(name, text)
        known = {secret for _, secret in self.found}
        secrets = set(map(_without_scheme, secrets_in(name, value.strip())))
        self.found.update((name, secret) for secret in secrets - known)
        return value

    def _resolve(self, kind: str, name: str, origin: Origin) -> str:
        if kind == "secret-file":
            return self.read(resolve_path(Text(name, origin)))
        if not (value := dict(origin.secret_defaults).get(name) or self.environ.get(name, "").strip()):
            raise ValueError(f"the secret {name} is not set. Export it, or load it with --env FILE.")
        self._note(name, value)
        return value

    def _note(self, name: str, value: str) -> None:
        self.found.update((name, _without_scheme(each)) for each in (value, *parts_of(value)))


def _without_scheme(token: str) -> str:
    """A server echoes a token without its scheme."""
    bare = _SCHEME.sub("", token)
    return bare if len(bare) >= SHORTEST else token


def _refuse_shell_variable(text: str) -> None:
    """`${NAME}` or `Bearer ${NAME}` would be passed on as it stands, which nobody means."""
    if match := _SHELL_VARIABLE.fullmatch(text):
        raise ValueError(f"${{{match[1]}}} is not expanded. Write {{{{secret:{match[1]}}}}}, and quote the value.")


def mentions_secret(text: str) -> bool:
    """Whether the text holds a reference, or an attempt at one."""
    return bool(_OPENING.search(text))


def vault_of(info: ValidationInfo) -> Vault:
    assert isinstance(info.context, Vault)
    return info.context


def _token(value: Json, info: ValidationInfo) -> Secret:
    return Secret(_header_value(vault_of(info).credential("token", text_of(value))))


def _credential(value: Json, info: ValidationInfo) -> Secret:
    name = info.field_name or "secret"
    if not (text := vault_of(info).credential(name, text_of(value))):
        raise ValueError("is empty.")
    return Secret(text)


def _token_file(value: Json, info: ValidationInfo) -> Secret:
    return Secret(_header_value(vault_of(info).read(resolve_path(value))))


def _url(value: Json, info: ValidationInfo) -> Secret:
    url = vault_of(info).passed_on("url", text_of(value)).strip()
    check_url(url)
    return Secret(url)


def _database_url(value: Json, info: ValidationInfo) -> Secret:
    url = vault_of(info).passed_on("url", text_of(value)).strip()
    if not url.startswith(("postgresql://", "postgres://")):
        raise ValueError("must be a URL such as postgresql://USER@HOST/DATABASE.")
    return Secret(url)


def _model_url(value: Json, info: ValidationInfo) -> Secret:
    is_local = text_of(value).strip().startswith(local.PREFIXES)
    return Secret(local.locate(_no_secret(value))) if is_local else _url(value, info)


def _header_value(text: str) -> str:
    if not (text.isascii() and text.isprintable()):
        raise ValueError("must be printable ASCII on one line, since it is sent in an HTTP header.")
    return text.strip()


def _pair_with_names(table: Json) -> Json:
    if not isinstance(table, dict):
        return table
    origin = origin_of(table)
    return {
        name: (name, Text(word_of(value), origin) if isinstance(value, int) else value) for name, value in table.items()
    }


def _variable(pair: tuple[str, Json], info: ValidationInfo) -> Secret:
    name, value = pair
    if not name or "=" in name or "\0" in name:
        raise ValueError("is not a name for a variable.")
    return Secret(vault_of(info).passed_on(name, text_of(value)))


def _header(pair: tuple[str, Json], info: ValidationInfo) -> Secret:
    if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", pair[0], re.ASCII):
        raise ValueError("is not a name for a header.")
    return Secret(_header_value(_variable(pair, info).value))


def _no_secret(value: Json) -> Json:
    if mentions_secret(repr(value)):
        raise ValueError("cannot hold a secret, which would show. Secrets go in tokens, headers and env.")
    return value


def _note_arguments(arguments: tuple[str, ...], info: ValidationInfo) -> tuple[str, ...]:
    if isinstance(info.context, Vault):
        info.context.found.update(secrets_in_arguments(arguments))
    return arguments


def reveal(secrets: Mapping[str, Secret]) -> dict[str, str]:
    return {name: secret.value for name, secret in secrets.items()}


NoSecret = AfterValidator(_no_secret)
Arguments = Annotated[Many[Annotated[Word, NoSecret]], AfterValidator(_note_arguments)]
Token = Annotated[Secret, *parsed(_token, "secret", "string")]
Credential = Annotated[Secret, *parsed(_credential, "secret", "string")]
TokenFile = Annotated[Secret, *parsed(_token_file, "path", "string")]
Url = Annotated[Secret, *parsed(_url, "URL", "string")]
DatabaseUrl = Annotated[Secret, *parsed(_database_url, "URL", "string")]
ModelUrl = Annotated[Secret, *parsed(_model_url, "URL", "string")]
_Header = Annotated[Secret, *parsed(_header, "text", "string", "integer", "boolean")]
_Variable = Annotated[Secret, *parsed(_variable, "text", "string", "integer", "boolean")]
Headers = Annotated[dict[str, _Header], BeforeValidator(_pair_with_names)]
Variables = Annotated[dict[str, _Variable], BeforeValidator(_pair_with_names)]
