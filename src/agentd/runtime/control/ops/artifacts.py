"""The commands on the files that runs have made."""

from msgspec import Struct

from agentd.base.artifacts import Artifact
from agentd.runtime.access import OPERATORS, READERS
from agentd.runtime.control.ops.command import Change, PageSize, Query


class ListArtifacts(Query[list[Artifact]]):
    """List the files that runs have made, newest first."""

    op = "artifact.list"
    roles = READERS
    run: str | None = None
    limit: PageSize = 100


class ArtifactFile(Struct):
    artifact: Artifact
    data: bytes


class GetArtifact(Query[ArtifactFile]):
    """Get an artifact, with its content as base64. Only an operator gets one that is sensitive."""

    op = "artifact.get"
    roles = READERS
    id: str


class DeleteArtifact(Change[Artifact]):
    """Delete an artifact."""

    op = "artifact.delete"
    roles = OPERATORS
    id: str


SharedArtifactCommand = ListArtifacts | GetArtifact | DeleteArtifact
