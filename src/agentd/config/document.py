"""Reading a YAML or JSON file of settings."""

import re
from pathlib import Path

from agentd.base.errors import ConfigError
from agentd.config.files import folder_of, read_file
from agentd.config.origin import Origin, Table

_STRING_OR_COMMENT = re.compile(r'("(?:[^"\\\n]|\\.)*+"?)|//[^\n]*|/\*.*?(?:\*/|\Z)', re.DOTALL)
_SPECIAL_TO_YAML = re.compile(r"[\x7f-\x9f\u2028\u2029\ufffe\uffff]")


def read_document(path: Path, *, literal_secrets: bool = False) -> Table:
    from agentd.config.parsing import parse_document  # A job given only flags never pays for the parser.

    text = read_file(path)
    if is_json := path.suffix.lower() in (".json", ".jsonc"):  # Editors allow comments there.
        text = _STRING_OR_COMMENT.sub(lambda match: match[1] or "\n" * match[0].count("\n"), text)
        text = _SPECIAL_TO_YAML.sub(lambda match: f"\\u{ord(match[0]):04x}", text)
    origin = Origin(str(path), 1, folder_of(path), literal_secrets)
    document = parse_document(text, origin, is_json=is_json)
    if document is None:
        return Table(origin)
    if not isinstance(document, Table):
        raise ConfigError(origin.problem("must hold a mapping of keys to values, like `agent: {...}`."))
    return document
