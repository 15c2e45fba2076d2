"""Dotenv files, read strictly: nothing is expanded, and a bad line is an error."""

import io
import re
from pathlib import Path

from dotenv.parser import parse_stream

from agentd.base.errors import ConfigError
from agentd.config.files import CURLY, folder_of, read_file
from agentd.config.origin import Origin, Text


def read_dotenv(path: Path) -> dict[str, Text]:
    variables, problems = {}, []
    for key, value, (source, line), error in parse_stream(io.StringIO(read_file(path))):
        blank_lines = source[: len(source) - len(source.lstrip())].count("\n")
        origin = Origin(str(path), line + blank_lines, folder_of(path))
        if key is None and not error:
            continue
        if key is None or value is None or not re.fullmatch(r"[\w.-]+", key):
            problems.append(origin.problem("is not NAME=VALUE. Check its name, its = and its quotes."))
        elif value.startswith(CURLY):
            problems.append(origin.problem(f"{key} has curly quotes. Use straight ones."))
        else:
            variables[key] = Text(value, origin)
    if problems:
        raise ConfigError(*problems)
    return variables
