"""Where a request goes. Bedrock and Vertex take the model, and whether to stream, in the path and not in the body."""

from urllib.parse import quote

from agentd.base.values import Json
from agentd.base.wire import Endpoint, has_model_in_path
from agentd.models import bedrock
from agentd.models.dialect import Dialect

_VERTEX_VERSION = "vertex-2023-10-16"


def addressed(endpoint: Endpoint, dialect: Dialect, request: dict[str, Json]) -> tuple[str, dict[str, Json]]:
    """The route under the endpoint's URL, and the body."""
    if not has_model_in_path(endpoint.url, endpoint.dialect):
        return dialect.ROUTE, request
    model, streams = str(request.get("model", "")), request.get("stream")
    body = {name: value for name, value in request.items() if name != "model"}
    if endpoint.dialect == "bedrock":
        body.pop("stream", None)
        return f"/model/{quote(model, safe='')}/converse{'-stream' if streams else ''}", bedrock.with_params_placed(
            body
        )
    method = "streamRawPredict" if streams else "rawPredict"
    return f"/models/{quote(model, safe='@')}:{method}", {"anthropic_version": _VERTEX_VERSION} | body
