"""The Rust agentd's variables: the prefix `AGENT_`, the list of config files, and a token for each endpoint.

Other software, such as a CI agent, sets `AGENT_*` variables too. So they are read only where something else says that
they are meant for us.
"""

import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from agentd.app.rust.rules import listed
from agentd.base.errors import ConfigError
from agentd.base.patterns import lazy_pattern
from agentd.config.document import read_document
from agentd.config.origin import Origin, Table, Text, origin_of
from agentd.config.warnings import warn
from agentd.runtime.settings.intelligence import split_commas

CONFIG = "AGENTD_CONFIG"
NUMBERED_TOKEN = lazy_pattern(r"AGENTD?_INTELLIGENCE_TOKEN_([2-9]|[1-9][0-9])(_FILE)?")
_THEIR_PREFIX = "AGENT_"


def declares_their_version(raw: Table) -> bool:
    return str(raw.get("config_version")) == "2"


def are_meant_for_us(raw: Table, environ: Mapping[str, str]) -> bool:
    """Whether to read the `AGENT_` variables."""
    return declares_their_version(raw) or any(map(environ.get, ("AGENT_INTELLIGENCE", "AGENT_INTELLIGENCE_ENDPOINTS")))


def our_name(name: str) -> str:
    return f"AGENTD_{name.removeprefix(_THEIR_PREFIX)}" if name.startswith(_THEIR_PREFIX) else name


def under_our_names(environ: Mapping[str, str]) -> dict[str, Text]:
    """The `AGENT_` variables. Each remembers the name that it had."""
    return {
        our_name(name): Text(value, _origin(name, value))
        for name, value in environ.items()
        if name.startswith(_THEIR_PREFIX)
    }


def warn_of_unread(environ: Mapping[str, str], known: Collection[str]) -> None:
    """For when the `AGENT_` variables were not read."""
    for name, value in environ.items():
        if value and (ours := our_name(name)) != name and ours in known and not environ.get(ours):
            warn(f"{name} is not read, since it may be another program's. Set {ours}, or config_version: 2 in a file.")


def config_files() -> list[Path]:
    """Those that the environment lists, which go below any that are given with `-c`."""
    if ours := os.environ.get(CONFIG):
        return _paths(ours)
    theirs = _paths(os.environ.get("AGENT_CONFIG", ""))
    return theirs if are_meant_for_us(Table(), os.environ) or any(map(_is_their_config, theirs)) else []


def _paths(text: str) -> list[Path]:
    return [Path(each) for each in text.split(":") if each]


def _is_their_config(path: Path) -> bool:
    """A file that does not parse counts if it has the key, so that its error is shown."""
    try:
        return path.is_file() and declares_their_version(read_document(path))
    except (ConfigError, OSError):
        with suppress(OSError):
            return b"config_version" in path.read_bytes()
    return False


def give_tokens_to_endpoints(raw: Table, environ: Mapping[str, str]) -> Iterator[str]:
    """There the plain token is the first endpoint's alone, and each later one has a variable. Yields the problems."""
    reads_theirs = are_meant_for_us(raw, environ)
    numbered = [
        (match, Text(environ[name], _origin(name, environ[name])))
        for name in sorted(filter(NUMBERED_TOKEN.fullmatch, environ), key=_precedence)
        if environ[name] and (reads_theirs or name == our_name(name)) and (match := NUMBERED_TOKEN.fullmatch(name))
    ]
    if not isinstance(section := raw.get("intelligence"), Table):
        return
    shared = next((key for key in ("token", "token_file") if isinstance(section.get(key), str)), None)
    endpoints = list(map(_as_table, listed(split_commas(section.get("endpoints")))))
    is_the_firsts = reads_theirs and shared and len(endpoints) > 1 and not endpoints[0].keys() & {"token", "auth"}
    if not (numbered or is_the_firsts) or not endpoints:
        return
    section["endpoints"] = endpoints
    if shared and "token" not in endpoints[0]:
        _give(endpoints[0], section[shared], is_file=shared == "token_file")
    if shared:
        del section[shared]
    for match, value in numbered:
        if (number := int(match[1])) > len(endpoints):
            yield f"{match[0]} is for endpoint {number}, and intelligence.endpoints has only {len(endpoints)}."
        else:
            _give(endpoints[number - 1], value, is_file=bool(match[2]))


def _precedence(name: str) -> tuple[bool, bool]:
    """The greatest wins: our prefix over theirs, and a token over a file."""
    return name == our_name(name), not name.endswith("_FILE")


def _as_table(endpoint: object) -> Table:
    if isinstance(endpoint, Table):
        return endpoint
    table = Table(origin_of(endpoint))
    table.put("url", endpoint, table.origin)
    return table


def _give(endpoint: Table, value: str, is_file: bool) -> None:
    origin = origin_of(value)
    endpoint.put("token", Text(f"{{{{secret-file:{value}}}}}", origin) if is_file else value, origin)


def _origin(name: str, value: str) -> Origin:
    """A dotenv file's line, or else the variable itself."""
    return origin_of(value) if origin_of(value).source else Origin(name)
