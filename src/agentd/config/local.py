"""The URLs of models that agentd serves itself: `local:` for a GGUF file, and `scripted:` for a script."""

import re
from importlib.util import find_spec

from agentd.config.fields import resolve_path
from agentd.config.files import read_file
from agentd.config.origin import Text, origin_of
from agentd.config.warnings import warn

LOCAL = "local:"
SCRIPTED = "scripted:"
PREFIXES = LOCAL, SCRIPTED
_ON_THE_HUB = re.compile(r"\w[\w.-]*/\w[\w.-]*(/\w[^/\\\0]*)+", re.ASCII)


def locate(url: str) -> str:
    """The URL with its path made absolute, or as it is if it names a file on the hub. Raises `ValueError`."""
    return _locate_script(url) if url.strip().startswith(SCRIPTED) else _locate_gguf(url)


def _locate_script(url: str) -> str:
    name = url.strip().removeprefix(SCRIPTED).strip()
    if not name.endswith(".py"):
        raise ValueError("write it as scripted:FILE.py.")
    read_file(path := resolve_path(Text(name, origin_of(url))).absolute())
    warn(f"{path.name} stands in for the model, so no real one is called. Set intelligence.endpoints to use one.")
    return f"{SCRIPTED}{path}"


def _locate_gguf(url: str) -> str:
    name = url.strip().removeprefix(LOCAL).strip()
    if not name.lower().endswith(".gguf") or name.startswith("//"):
        raise ValueError("write it as local:PATH.gguf, or local:OWNER/REPO/FILE.gguf for the Hugging Face hub.")
    if not all(map(find_spec, ("xllamacpp", "huggingface_hub"))):
        raise ValueError("a local: model needs the local extra. In agentd's clone, run: pip install '.[local]'")
    path = resolve_path(Text(name, origin_of(url)))
    try:
        with path.open("rb") as file:
            if file.read(4) != b"GGUF":
                raise ValueError(f"{path} is not a GGUF file. If it is small, it may be a Git LFS pointer.")
    except OSError as error:
        is_mistyped_path = resolve_path(Text(name.partition("/")[0], origin_of(url))).is_dir()
        if isinstance(error, FileNotFoundError) and _ON_THE_HUB.fullmatch(name) and not is_mistyped_path:
            return LOCAL + name
        raise ValueError(f"{path}: cannot be read: {error.strerror}.") from None
    return f"{LOCAL}{path}"
