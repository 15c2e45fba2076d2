"""The flags that name a running agent's listener, and how to sign in to it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from agentd.cli.helping import Rare

if TYPE_CHECKING:
    from agentd.ui.client import Address

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
OPTIONS = [
    click.Option(["--endpoint"], metavar="URL", help="A running agent's listener."),
    click.Option(["--bearer"], metavar="TOKEN", envvar="AGENTD_BEARER", help="Its token. Prefer AGENTD_BEARER."),
    Rare(["--tls-ca"], type=_FILE, metavar="FILE", help="More certificates to trust."),
    Rare(["--client-cert"], type=_FILE, metavar="FILE", help="A certificate to sign in with."),
    Rare(["--client-key"], type=_FILE, metavar="FILE", help="Its key."),
]


def address_from(values: Mapping[str, Any]) -> "Address | None":
    """The listener that the flags name, or `None` without `--endpoint`."""
    if values["endpoint"] is None:
        source = click.get_current_context().get_parameter_source
        for name in ("bearer", "client_cert", "client_key"):
            if source(name) is click.core.ParameterSource.COMMANDLINE:
                raise click.UsageError(f"--{name.replace('_', '-')} needs --endpoint.")
        return None
    if values["client_key"] and not values["client_cert"]:
        raise click.UsageError("--client-key needs --client-cert.")
    from agentd.ui.client import Address

    token = (values["bearer"] or "").strip() or None
    return Address(values["endpoint"].strip(), token, values["tls_ca"], values["client_cert"], values["client_key"])


def attached(values: Mapping[str, Any], code: str | None, settings: Sequence[click.Parameter]) -> "Address | None":
    """The running agent that `tui` or `ui` is to attach to, or `None` if it is to start one.

    `settings` are the options for starting one, which are refused beside `--endpoint`.
    """
    address = address_from({"client_cert": None, "client_key": None, **values, "tls_ca": values["set__tls_ca"]})
    given = [each.opts[-1] for each in settings if values.get(str(each.name)) and each.opts != ["--tls-ca"]]
    if address is None and code is not None:
        raise click.UsageError("--code needs --endpoint.")
    if address and given:
        raise click.UsageError(f"{given[0]} is for starting an agent, and --endpoint names one that is running.")
    return address
