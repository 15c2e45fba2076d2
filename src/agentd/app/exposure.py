"""What is wrong with how an instance faces the network. Nothing listens off loopback without TLS and credentials."""

from collections.abc import Iterator

from agentd.base.urls import is_loopback
from agentd.base.values import Json
from agentd.config.validation import Problem
from agentd.runtime.access import OPERATOR
from agentd.runtime.settings.network import LINKS_PATH, Certificate, Place
from agentd.runtime.settings.root import Settings
from agentd.workflow.definition import Workflow


def check_exposure(settings: Settings) -> Iterator[Problem]:
    yield from _check_listener(settings)
    yield from _check_commands(settings)
    yield from _check_webhooks(settings)
    yield from _check_public_url(settings)
    names = [peer.name for peer in settings.a2a.peers]
    for place, peer in enumerate(settings.a2a.peers):
        if peer.name in names[:place]:
            yield ("a2a", "peers", place, "name"), f"another peer is already named {peer.name!r}."
        if peer.client_key and not peer.client_cert:
            yield ("a2a", "peers", place, "client_key"), "needs client_cert."
        if peer.client_cert and not peer.endpoint.value.lower().startswith("https:"):
            yield ("a2a", "peers", place, "client_cert"), "would do nothing, since the endpoint is not https://."


def _check_listener(settings: Settings) -> Iterator[Problem]:
    a2a, interface = settings.a2a, settings.interface
    if (place := a2a.listen) is None:
        for key in sorted(key for key in a2a.model_fields_set - {"listen", "peers"} if getattr(a2a, key)):
            yield ("a2a", key), "would do nothing without a2a.listen."
        if interface.enabled or interface.pairing.enabled:
            yield ("interface",), "needs a2a.listen. Or run `agentd ui -c FILE`, which listens on loopback."
        return
    yield from _check_certificate("a2a", place, a2a.tls)
    if not (place.is_local or a2a.has_credentials or interface.pairing.enabled):
        yield ("a2a", "listen"), "is open to anyone. Set a2a.bearer, a2a.principals, a2a.tls.client_ca or pairing."
    if settings.lifecycle.run_until == "idle":
        yield ("lifecycle", "run_until"), "with idle, the listener would close at once. Use drained."
    for number, rule in enumerate(a2a.principals):
        at = "a2a", "principals", number
        if rule.match.san is None and rule.match.bearer is None and rule.match.uid is None:
            yield (*at, "match"), "needs san, bearer or uid."
        if rule.match.san is not None and not a2a.tls.client_ca:
            yield (*at, "match", "san"), "needs a2a.tls.client_ca, which vouches for the names."
        if rule.match.uid is not None and not place.path:
            yield (*at, "match", "uid"), "is known only on a unix:// listener."
        if rule.name == OPERATOR and rule.role != "operator":
            yield (*at, "name"), "would give it the operator's conversations. Choose another."
        if rule.grants and rule.role not in ("user", "agent"):
            yield (*at, "grants"), f"would do nothing for an {rule.role}."
    for number, workflow in enumerate(settings.workflows):
        if workflow.name == "conversation":
            yield ("workflows", number, "name"), "is what the turns of a conversation are called. Choose another."


def _check_commands(settings: Settings) -> Iterator[Problem]:
    """The `a2a` starts, and the waits for a message."""
    declared = set[str]()
    for number, workflow in enumerate(settings.workflows):
        for place, step in workflow.walk():
            at: tuple[str | int, ...] = "workflows", number, *place
            is_wait = step.kind == "wait" and getattr(step, "on", None) == "message"
            if (step.kind == "a2a" or is_wait) and settings.a2a.listen is None:
                yield at, "needs a2a.listen."
            if step.kind != "a2a":
                continue
            from agentd.runtime.control.ops import ON_LISTENER  # Few configs come here.

            if (command := getattr(step, "command", "")) in ON_LISTENER:
                yield (*at, "command"), f"{command} is one of agentd's own commands. Choose another."
            elif command in declared:
                yield at, f"another start already takes {f'the command {command}' if command else 'plain messages'}."
            declared.add(command)


def _check_webhooks(settings: Settings) -> Iterator[Problem]:
    place, routes = settings.webhooks.listen, set[tuple[str, str]]()
    for number, workflow in enumerate(settings.workflows):
        for name, start in _webhooks_of(workflow):
            at = "workflows", number, "steps", name
            if place is None:
                yield at, "needs webhooks.listen."
            elif not (place.is_local or start.auth):
                yield at, "needs auth, since webhooks.listen is off loopback."
            if routes & (own := {(start.path, method) for method in start.methods}):
                yield (*at, "path"), f"another webhook already answers at {start.path}."
            routes |= own
    if place is None:
        if settings.webhooks.tls.model_fields_set:
            yield ("webhooks", "tls"), "would do nothing without webhooks.listen."
        return
    yield from _check_certificate("webhooks", place, settings.webhook_certificate)
    if not (routes or settings.interface.public_url):
        yield ("webhooks", "listen"), "would do nothing, since no workflow has a webhook start."
    if place == settings.a2a.listen and (place.port or place.path):
        yield ("webhooks", "listen"), "must differ from a2a.listen."


def _check_public_url(settings: Settings) -> Iterator[Problem]:
    """A proxy makes strangers look local, so no webhook may rely on being on loopback."""
    if not (public_url := settings.interface.public_url):
        return
    if not (settings.webhooks.listen or settings.a2a.listen):
        yield ("interface", "public_url"), "needs webhooks.listen or a2a.listen, which serve the page of a link."
    elif not settings.is_daemon:
        yield ("interface", "public_url"), "needs a daemon, since a job ends. Set lifecycle.run_until: drained."
    for number, workflow in enumerate(settings.workflows):
        for name, start in _webhooks_of(workflow):
            at = "workflows", number, "steps", name
            if not (start.auth or is_loopback(public_url)):
                yield at, "needs auth, since interface.public_url says that strangers can reach the listener."
            if LINKS_PATH in start.path:
                problem = f"has {LINKS_PATH} in it, which is where the links of requests are. Choose another."
                yield (*at, "path"), problem


def _webhooks_of(workflow: Workflow) -> list[tuple[str, Json]]:
    return [(name, start) for name, start in workflow.starts() if start.kind == "webhook"]


def _check_certificate(section: str, place: Place, tls: Certificate) -> Iterator[Problem]:
    if place.scheme == "https" and not (tls.cert and tls.key):
        yield (section, "listen"), f"https:// needs {section}.tls.cert and {section}.tls.key."
    if place.scheme != "https" and tls.model_fields_set:
        yield (section, "tls"), f"would do nothing, since {section}.listen is not https://."
