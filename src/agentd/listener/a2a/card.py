"""The agent card. It is public, so it holds no part of the instruction."""

from a2a import types as a2a

from agentd.base.attachments import MEDIA_TYPES
from agentd.base.values import Json, as_text
from agentd.base.version import __version__
from agentd.runtime.definitions.registry import WorkflowRegistry
from agentd.runtime.settings.root import Settings
from agentd.workflow.definition import Workflow
from agentd.workflow.steps.network import Command

RUNS_ONCE = "urn:agentd:runs-once"
"""An extension that asks nothing of a client. It says that a repeated `messageId` does not run twice."""
_MODES = "text/plain", "application/json"


def card(settings: Settings, registry: WorkflowRegistry, url: str, *, is_open: bool) -> a2a.AgentCard:
    runs_once = a2a.AgentExtension(uri=RUNS_ONCE, description="A repeated messageId does not run twice.")
    made = a2a.AgentCard(
        name=settings.agent.name or "agentd",
        description=settings.a2a.description or "An agent run by agentd.",
        version=__version__,
        supported_interfaces=[
            a2a.AgentInterface(url=url, protocol_binding=binding, protocol_version=version)
            for version in ("1.0", "0.3")
            for binding in ("JSONRPC", "HTTP+JSON")
        ],
        capabilities=a2a.AgentCapabilities(
            streaming=True,
            push_notifications=False,
            extensions=[] if settings.store_kind == "memory" else [runs_once],
        ),
        default_input_modes=(*_MODES, *MEDIA_TYPES),
        default_output_modes=_MODES,
    )
    if registry.conversation:
        made.skills.add(id="conversation", name="conversation", description="Send it text.", tags=["conversation"])
    for name, entry in registry.manual.items():
        _offer(made, name, entry.workflow, {"op": "workflow.run", "name": name, "inputs": {}})
    for workflow in settings.workflows:
        for _, start in workflow.starts():
            if isinstance(start, Command) and start.command and start.command not in registry.manual:
                _offer(made, start.command, workflow, {"op": start.command})
    if settings.a2a.tls.client_ca:
        _require(made, "certificate", a2a.SecurityScheme(mtls_security_scheme=a2a.MutualTlsSecurityScheme()))
    rules = settings.a2a.principals
    if not is_open and (
        settings.a2a.bearer or any(rule.match.bearer for rule in rules) or not settings.a2a.has_credentials
    ):
        bearer = a2a.HTTPAuthSecurityScheme(scheme="Bearer")
        _require(made, "bearer", a2a.SecurityScheme(http_auth_security_scheme=bearer))
    return made


def _offer(made: a2a.AgentCard, name: str, workflow: Workflow, command: Json) -> None:
    description = workflow.description or f"Runs the workflow {workflow.name}."
    skill = made.skills.add(id=name, name=name, description=description, tags=["workflow"])
    skill.examples.append(as_text({"agentd": command}))
    skill.input_modes.append("application/json")


def _require(made: a2a.AgentCard, name: str, scheme: a2a.SecurityScheme) -> None:
    made.security_schemes[name].CopyFrom(scheme)
    made.security_requirements.append(a2a.SecurityRequirement(schemes={name: a2a.StringList()}))
