"""The `auth` of a model: a cloud identity, in place of a fixed token."""

from importlib.util import find_spec
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from agentd.base.identity import AwsSource, IdentityKind
from agentd.base.values import Json
from agentd.config.fields import Many, Section, Word, required, setting
from agentd.config.secrets import Credential, NoSecret, Url

_Text = Annotated[Word, NoSecret]
_AwsName = Annotated[str, Field(pattern=r"^[a-z0-9-]{1,63}$")]

_SSO_FIELDS = {"sso_start_url", "account_id", "role_name"}
_FIELDS: dict[IdentityKind, set[str]] = {
    "aws": {"region", "service", "source", "profile", *_SSO_FIELDS},
    "google": {"scopes"},
    "azure": {"scopes", "client_id"},
    "oauth2": {"grant", "issuer", "token_url", "client_id", "client_secret", "scopes"},
}
_LIBRARIES: dict[IdentityKind, tuple[str, str]] = {
    "aws": ("botocore", "bedrock"),
    "google": ("google.oauth2", "vertex"),
    "azure": ("azure.identity", "azure"),
}
"""A module of each vendor's library, and the extra that installs it."""
_NEEDS_A_PERSON = (
    "a model can only have grant: client_credentials. To sign in as a person, run `az login` and write kind: azure, "
    "or run `gcloud auth application-default login` and write kind: google."
)


def _supported(kind: Json) -> Json:
    if kind == "spiffe":
        raise ValueError("is not supported. Exchange the SVID for a cloud identity, and write aws, google or azure.")
    return kind


class ModelAuth(Section):
    """A [cloud identity](providers.md#cloud-identity), whose short-lived credentials agentd gets and renews."""

    kind: Annotated[IdentityKind, BeforeValidator(_supported)] = required("Whose identity it is.")
    region: _AwsName | None = setting(None, "For `aws`. By default that of the URL, or else of AWS's own settings.")
    service: _AwsName = setting("bedrock", "For `aws`, the service to sign for, such as `execute-api`.")
    source: AwsSource | None = setting(None, "For `aws`, the only place to look. By default, wherever its SDK does.")
    profile: _Text | None = setting(None, "For `aws`, a profile of `~/.aws/config`.")
    sso_start_url: _Text | None = setting(None, "For `source: sso` with no `profile`, the portal.")
    account_id: _Text | None = setting(None, "With `sso_start_url`, the account.")
    role_name: _Text | None = setting(None, "With `sso_start_url`, the role.")
    scopes: Many[_Text] = setting([], "What the token is for. `google` and `azure` default to what their models need.")
    client_id: _Text | None = setting(None, "For `oauth2`, the client. For `azure`, a user-assigned managed identity.")
    client_secret: Credential | None = setting(None, "For `oauth2`.")
    grant: str | None = setting(None, "For `oauth2`. It must be `client_credentials`.")
    issuer: Url | None = setting(None, "For `oauth2`, the server whose metadata names the token URL.")
    token_url: Url | None = setting(None, "For `oauth2`, in place of `issuer`.")

    @model_validator(mode="after")
    def _fits_its_kind(self) -> Self:
        given = {name for name in self.model_fields_set if getattr(self, name)} - {"kind"}
        if self.kind == "oauth2":
            self._check_oauth2()
        if foreign := sorted(given - _FIELDS[self.kind]):
            raise ValueError(f"kind: {self.kind} takes no {' or '.join(foreign)}.")
        if given & _SSO_FIELDS and not (given >= _SSO_FIELDS and self.source == "sso" and not self.profile):
            raise ValueError("sso_start_url, account_id and role_name go together, with source: sso and no profile.")
        if self.profile and self.source not in (None, "sso"):
            raise ValueError(f"source: {self.source} reads no profile. Leave one of them out.")
        return self

    def _check_oauth2(self) -> None:
        if self.grant != "client_credentials":
            raise ValueError(_NEEDS_A_PERSON)
        if not (self.client_id and self.client_secret and (self.issuer or self.token_url)):
            raise ValueError("needs client_id, client_secret, and issuer or token_url.")

    def missing_extra(self) -> str | None:
        """What to say if its library is not installed."""
        if self.kind not in _LIBRARIES:
            return None
        module, extra = _LIBRARIES[self.kind]
        if find_spec(module.partition(".")[0]) and find_spec(module):
            return None
        return f"{self.kind} needs the {extra} extra. In agentd's clone, run: pip install '.[{extra}]'"
