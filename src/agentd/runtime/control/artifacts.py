"""A person's use of an instance's artifacts. Each function raises `Denied`."""

from agentd.base.artifacts import Artifact
from agentd.runtime.access import Forbidden, Principal
from agentd.runtime.control import ops
from agentd.runtime.runs.artifacts import Artifacts, missing


async def download(artifacts: Artifacts, artifact_id: str, who: Principal) -> ops.ArtifactFile:
    artifact, content = await artifacts.download(artifact_id)
    if artifact.sensitive and who.role != "operator":
        raise Forbidden(f"{artifact.name} is sensitive, so only an operator may download it")
    return ops.ArtifactFile(artifact, content)


async def delete(artifacts: Artifacts, artifact_id: str) -> Artifact:
    if (deleted := await artifacts.delete(artifact_id)) is None:
        raise missing(artifact_id)
    return deleted
