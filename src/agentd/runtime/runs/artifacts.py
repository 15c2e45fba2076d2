"""An instance's artifacts, each kept as two dated values of its state: what is known of it, and its content.

So they are pruned by `store.retention` and copied with the store. An id is made of its run and its place in that run,
and the limits are on each run, so replicas that share a store need agree on nothing.
"""

import binascii
import hashlib
import re
from base64 import b64decode
from typing import NamedTuple

import msgspec

from agentd.base.artifacts import LARGEST, Artifact, file_name
from agentd.base.effects import CreateArtifact, ReadArtifact
from agentd.base.outcomes import Done
from agentd.base.provenance import Provenance
from agentd.base.text import clip
from agentd.base.times import timestamp
from agentd.base.units import show_size
from agentd.base.values import Value
from agentd.journal.journal import Journal
from agentd.runtime.access import Denied, NotFound

MOST_IN_A_RUN = 100
LARGEST_IN_A_RUN = 64 * 2**20
PREFIX = "artifact/"
_CONTENT = "artifact-content/"
_MEDIA_TYPE = re.compile(r"[\w.+-]{1,100}/[\w.+-]{1,100}(?:; ?[\w-]{1,40}=[\w.+-]{1,40}){0,3}", re.ASCII)
_TYPES = {"csv": "text/csv", "html": "text/html", "json": "application/json", "md": "text/markdown"}
_BINARY_TYPES = {"jpeg": "image/jpeg", "jpg": "image/jpeg", "pdf": "application/pdf", "png": "image/png"}


class _Content(Value, frozen=True):
    """An artifact's content, as it is stored."""

    at: float
    text: str
    is_base64: bool = False
    provenance: Provenance | None = None


class Download(NamedTuple):
    """An artifact, with its bytes."""

    artifact: Artifact
    content: bytes


class Artifacts:
    """The artifacts in one journal. Each method raises `Denied`."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal

    async def create(self, effect: CreateArtifact, run: str, source: str, now: float, given_id: str = "") -> Artifact:
        """Keeps a file, in place of any that the same step made before. Only a test's case has a `given_id`."""
        artifact_id, name = given_id or _start_of_ids(run) + _digest(effect.place, 10), file_name(effect.file_name)
        if len(effect.content) > 2 * LARGEST or (size := len(_bytes_of(effect.content, effect.is_base64))) > LARGEST:
            raise Denied(f"an artifact may be at most {show_size(LARGEST)}")
        others = [each.size for each in await self.listed(run) if each.id != artifact_id]
        if len(others) >= MOST_IN_A_RUN or sum(others) + size > LARGEST_IN_A_RUN:
            raise Denied(f"a run may keep {MOST_IN_A_RUN} artifacts, of {show_size(LARGEST_IN_A_RUN)} together")
        label = effect.provenance
        taint, mime = label.taint if label else "", _media_type(effect, name)
        artifact = Artifact(artifact_id, name, mime, size, run, timestamp(now), source, taint, effect.sensitive)
        content = _Content(now, effect.content, effect.is_base64, label)
        self._journal.put_dated(PREFIX + artifact_id, msgspec.to_builtins(artifact) | {"at": now})
        self._journal.put_dated(_CONTENT + artifact_id, msgspec.to_builtins(content))
        return artifact

    async def read(self, effect: ReadArtifact) -> Done:
        """Reads an artifact for a run, which is then tainted if the artifact's maker was."""
        artifact, content = await self._whole(effect.id)
        if effect.by_model and (artifact.sensitive or content.is_base64):
            raise Denied(
                f"{artifact.name} is {'sensitive' if artifact.sensitive else 'binary'}, so no model may read it"
            )
        encoding = "base64" if content.is_base64 else "text"
        return Done(summary_of(artifact) | {"content": content.text, "encoding": encoding}, content.provenance)

    async def download(self, artifact_id: str) -> Download:
        artifact, content = await self._whole(artifact_id)
        return Download(artifact, _bytes_of(content.text, content.is_base64))

    async def delete(self, artifact_id: str, by_model: bool = False) -> Artifact | None:
        """Returns what it was, if there was one."""
        if artifact := await self.find(artifact_id):
            if by_model and artifact.sensitive:
                raise Denied(f"{artifact.name} is sensitive, so no model may delete it")
            self._journal.put(PREFIX + artifact_id, None)
            self._journal.put(_CONTENT + artifact_id, None)
        return artifact

    async def listed(self, run: str | None = None) -> list[Artifact]:
        """Of one run or of all, newest first."""
        saved = await self._journal.items(PREFIX + ("" if run is None else _start_of_ids(run)))
        found = (each for each in msgspec.convert(list(saved.values()), list[Artifact]) if run in (None, each.run))
        return sorted(sorted(found, key=lambda each: each.name), key=lambda each: each.created, reverse=True)

    async def find(self, artifact_id: str) -> Artifact | None:
        saved = await self._journal.get(PREFIX + artifact_id)
        return msgspec.convert(saved, Artifact) if saved else None

    async def _whole(self, artifact_id: str) -> tuple[Artifact, _Content]:
        artifact, content = await self.find(artifact_id), await self._journal.get(_CONTENT + artifact_id)
        if artifact is None or content is None:
            raise missing(artifact_id)
        return artifact, msgspec.convert(content, _Content)


def missing(artifact_id: str) -> NotFound:
    return NotFound(f"no artifact has the id {clip(artifact_id, 100)!r}. It may be older than store.retention")


def summary_of(artifact: Artifact) -> dict[str, str | int]:
    """What a step outputs."""
    return {"id": artifact.id, "name": artifact.name, "mime": artifact.mime, "size": artifact.size}


def _start_of_ids(run: str) -> str:
    return f"art-{_digest(run, 12)}"


def _digest(text: str, length: int) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:length]


def _bytes_of(text: str, is_base64: bool) -> bytes:
    try:
        return b64decode("".join(text.split()), validate=True) if is_base64 else text.encode()
    except (binascii.Error, ValueError):
        raise Denied("the artifact's content is not base64") from None


def _media_type(effect: CreateArtifact, name: str) -> str:
    """From a table of our own, since `mimetypes` reads the machine's, and replicas must agree."""
    if effect.mime and not _MEDIA_TYPE.fullmatch(effect.mime):
        raise Denied(f"{clip(effect.mime, 100)!r} is not a media type, such as text/csv")
    extension = name.rpartition(".")[2].lower()
    if effect.is_base64:
        return effect.mime or _BINARY_TYPES.get(extension, "application/octet-stream")
    return effect.mime or _TYPES.get(extension, "text/plain")
