"""The program that serves one `local:` model: it fetches the file if need be, and runs llama.cpp's server.

It reads its `Order` from stdin, writes each `Report` to stdout, and ends when stdin closes.
"""

import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec

from agentd.base.errors import explain
from agentd.base.values import Value
from agentd.config.files import read_file

_PART = re.compile(r"(.*)-\d{5}-of-(\d{5})\.gguf")
_WARNINGS = 2
_TEMPERATURE = 0.3
"""Unless the file names its own. llama.cpp's 0.8 is for chat, and has a small model garble its calls and its facts."""


class Order(Value, frozen=True):
    """What the program is told to serve. `source` is an absolute path, or OWNER/REPO/FILE. A `port` of 0 is any."""

    source: str
    key: str
    port: int
    window: int


class Downloaded(Value, frozen=True, tag=True):
    """A report of the download's progress."""

    bytes: int
    total: int


class Serving(Value, frozen=True, tag=True):
    """The report that the model is ready."""

    port: int
    window: int
    takes_tools: bool
    """Whether its chat template has a place for tools."""


class Failed(Value, frozen=True, tag=True):
    """The report that the model cannot be served."""

    error: str


Report = Downloaded | Serving | Failed
Reporter = Callable[[Report], None]


def attend(serving: Callable[[Order, Reporter], AbstractContextManager[Serving]]) -> None:
    """The whole life of a program that serves a model."""
    order, channel = msgspec.json.decode(sys.stdin.buffer.readline(), type=Order), os.dup(1)
    os.dup2(2, 1)  # Whatever a library prints is log.

    def report(news: Report) -> None:
        os.write(channel, msgspec.json.encode(news) + b"\n")

    try:
        with serving(order, report) as ready:
            report(ready)
            sys.stdin.buffer.read()
            os._exit(0)
    except Exception as error:
        report(Failed(" ".join(explain(error).split())))
        os._exit(1)


@contextmanager
def _serving(order: Order, report: Reporter) -> Iterator[Serving]:
    path = Path(order.source) if order.source.startswith("/") else _fetch(order.source, report)
    server = _serve(path, path.with_suffix(".jinja"), order)
    yield _describe(server.listening_address, order.key)


def _fetch(source: str, report: Callable[[Report], None]) -> Path:
    """A file that was fetched once is used as it is, without asking the hub."""
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import LocalEntryNotFoundError
    from tqdm import tqdm

    class Bar(tqdm):  # type: ignore[misc]
        def display(self, *_: object, **__: object) -> None:
            if self.total and not self.pos:  # Xet adds a second bar, for the bytes written.
                report(Downloaded(int(self.n), int(self.total)))

    def fetch(file: str) -> Path:
        with suppress(LocalEntryNotFoundError):
            return Path(hf_hub_download(f"{owner}/{repo}", file, local_files_only=True))
        try:
            return Path(hf_hub_download(f"{owner}/{repo}", file, tqdm_class=Bar))
        except LocalEntryNotFoundError as error:  # Its own text blames the network, whatever the hub said.
            raise OSError(f"cannot download it: {explain(error.__cause__ or error)}") from None

    owner, repo, name = source.split("/", 2)
    if split := _PART.fullmatch(name):
        return min(fetch(f"{split[1]}-{part:05}-of-{split[2]}.gguf") for part in range(1, int(split[2]) + 1))
    return fetch(name)


def _serve(path: Path, template: Path, order: Order) -> Any:
    import xllamacpp

    params = xllamacpp.CommonParams()
    params.model.path = str(path)
    params.model_alias = {path.stem}
    params.hostnames, params.port, params.api_keys = ["127.0.0.1"], order.port, [order.key]
    params.ui = params.endpoint_slots = params.cors_credentials = False
    params.cors_origins, params.cors_origins_explicit = "", True
    params.n_ctx, params.verbosity = order.window, _WARNINGS
    params.sampling.temp = _TEMPERATURE
    if template.exists():
        params.chat_template = read_file(template)
    try:
        return xllamacpp.Server(params)
    except RuntimeError:
        raise RuntimeError("llama.cpp cannot load it") from None


def _describe(address: str, key: str) -> Serving:
    import httpx2

    with httpx2.Client(
        verify=False, trust_env=False, headers={"authorization": f"Bearer {key}"}, timeout=None
    ) as client:
        props = client.get(f"{address}/props").raise_for_status().json()
    window, takes_tools = props["default_generation_settings"]["n_ctx"], props["chat_template_caps"]["supports_tools"]
    return Serving(int(address.rpartition(":")[2]), window, takes_tools)


if __name__ == "__main__":
    attend(_serving)
