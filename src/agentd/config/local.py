"""`local:` model URLs: a GGUF file on this machine, or one on the Hugging Face hub."""

import re
from importlib.util import find_spec

from agentd.config.fields import resolve_path
from agentd.config.origin import Text, origin_of

PREFIX = "local:"
_ON_THE_HUB = re.compile(r"\w[\w.-]*/\w[\w.-]*(/\w[^/\\\0]*)+", re.ASCII)


def locate(url: str) -> str:
    """The URL with its path made absolute, or as it is if it names a file on the hub. Raises `ValueError`."""
    name = url.strip().removeprefix(PREFIX).strip()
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
            return PREFIX + name
        raise ValueError(f"{path}: cannot be read: {error.strerror}.") from None
    return f"{PREFIX}{path}"
