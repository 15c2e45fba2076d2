"""How a case names each thing that a run asks of the outside."""

from typing import NamedTuple, assert_never

from agentd.base.effects import AwaitResource, CallPeer, CallTool, Notify, ReadResource, SendHttp
from agentd.base.values import Json, json_or_text
from agentd.workflow.approvals import proposal_of_request

Outgoing = CallTool | SendHttp | ReadResource | CallPeer | Notify
"""What a case answers under `calls`, beside the signals and updates that a run waits for."""


class Request(NamedTuple):
    """A call as a case writes it. A secret shows as its reference."""

    name: str
    args: dict[str, Json]


def request_of(effect: Outgoing) -> Request:
    match effect:
        case CallTool(server, tool, arguments):
            return Request(f"{server}.{tool}", arguments)
        case SendHttp():
            args = dict(proposal_of_request(effect).arguments)
            url = args.pop("url")
            return Request(
                f"{effect.method} {url}", args | ({"body": json_or_text(effect.body)} if effect.body else {})
            )
        case ReadResource(server, prompt=prompt) if prompt:
            return Request(f"prompt {server} {prompt}", dict(effect.arguments))
        case ReadResource(server, uri):
            return Request(f"read {server} {uri}" if uri else f"list {server}", {})
        case CallPeer(peer):
            return Request(f"peer {peer}", {"parts": list(effect.parts)})
        case Notify(title, text):
            said = ("".join(each if isinstance(each, str) else each.text for each in parts) for parts in (title, text))
            return Request(
                "notify", {name: value for name, value in zip(("title", "text"), said, strict=True) if value}
            )
        case _:
            assert_never(effect)


def name_of_update(wait: AwaitResource) -> str:
    return f"update {wait.server} {wait.uri}"
