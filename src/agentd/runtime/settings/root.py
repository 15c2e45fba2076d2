"""The root of the supervisor's settings, and the sections that have no module of their own."""

import re
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import AfterValidator, BeforeValidator, Field, PrivateAttr

from agentd.base.errors import suggest
from agentd.base.status import EXIT_CODES, Status
from agentd.base.tracing import Upstream, parse_traceparent
from agentd.base.values import Json
from agentd.config.fields import (
    Cost,
    Count,
    CountFromZero,
    Data,
    Duration,
    FilePath,
    Many,
    RateField,
    Section,
    Size,
    Timeout,
    Word,
    parsed,
    resolve_path,
    section,
    setting,
)
from agentd.config.secrets import DatabaseUrl, NoSecret, Url
from agentd.config.warnings import warn
from agentd.runtime.settings.engine import EngineSettings
from agentd.runtime.settings.instruction import InstructionField
from agentd.runtime.settings.intelligence import IntelligenceSettings
from agentd.runtime.settings.invocation import Invocation
from agentd.runtime.settings.network import A2aSettings, Certificate, InterfaceSettings, WebhooksSettings
from agentd.runtime.settings.notify import Channels
from agentd.runtime.settings.rules import Rule
from agentd.runtime.settings.skills import SkillsSettings
from agentd.tools.destinations import DestinationSettings
from agentd.tools.settings import McpSettings, ToolPolicy
from agentd.workflow.definition import Verify, Workflow

ControlToolName = Literal[
    "finish",
    "sleep",
    "subagent_run",
    "subagent_send",
    "result_read",
    "tool_search",
    "resource_read",
    "ask_human",
    "workflow_run",
    "delegate",
    "skill_read",
    "subscribe",
    "workflow_define",
    "memory_get",
    "memory_set",
    "memory_search",
    "memory_delete",
    "artifact_create",
    "artifact_get",
    "artifact_delete",
    "plan",
    "work_status",
    "work_cancel",
]
StoreKind = Literal["file", "memory", "mcp", "postgres"]


def check_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w.:@+=-]{0,127}", name):
        raise ValueError(f"{name!r} is not a name. Use up to 128 letters, digits and . _ - : @ + =")
    return name


def _room_for_a_note(size: int) -> int:
    if size < 256:
        raise ValueError("must be at least 256 bytes.")
    return size


def _outcomes(mapping: dict[str, int]) -> dict[str, int]:
    known = {*EXIT_CODES, *map(str, EXIT_CODES.values())}
    if unknown := mapping.keys() - known:
        key = min(unknown)
        raise ValueError(f"{key!r} is neither a status nor an exit code. {suggest(key, known)}")
    return mapping


def _certificates(path: Path) -> Path:
    import ssl

    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(path)
    except ssl.SSLError:
        raise ValueError(f"{path} holds no PEM certificate.") from None
    except OSError as error:
        raise ValueError(f"{path}: cannot be read: {error.strerror}.") from None
    return path


def _which_calls(value: Json) -> Json:
    if isinstance(value, bool):
        raise ValueError("says which calls wait. Write none, destructive, all, or globs over server.tool.")
    return value


Name = Annotated[Word, AfterValidator(check_name)]


class AgentTools(ToolPolicy):
    """Which tools an agent is offered."""

    internal: Many[ControlToolName] = setting(
        [
            "finish",
            "sleep",
            "subagent_run",
            "subagent_send",
            "result_read",
            "tool_search",
            "resource_read",
            "ask_human",
            "workflow_run",
            "delegate",
            "skill_read",
        ],
        "The control tools that an agent may have. Each is offered only once it can be of use.",
    )
    search_threshold: Count = setting(
        64, "An agent with more tools than this finds them with `tool_search`, if it has that."
    )


class AgentSettings(Section):
    """The agent: its task, its tools, and which of its calls need approval."""

    instruction: InstructionField | None = setting(
        None, "The task: text, `-` for stdin, a file or a URI. `{text: ...}` and `{file: ...}` say which."
    )
    name: Name | None = setting(None, "Names this instance. By default it comes from the config files.")
    tools: AgentTools = section()
    approve: Annotated[Many[str], BeforeValidator(_which_calls)] = setting(
        "none", "Which of a model's calls wait for a person: `none`, `destructive`, `all`, or globs over `server.tool`."
    )
    rules: Many[Rule] = setting([], "[Rules](security.md#rules) on a model's calls. The first that matches decides.")
    approval_timeout: Timeout = setting("24h", "How long a request for a person stays open.")
    ask_human_fallback: Literal["fail", "wait"] | None = setting(
        None,
        "For when no terminal, listener, link or `notify` channel would show a request. `fail` gives it no answer at "
        "once. `wait` keeps it for `agentd runs`, and makes a job durable. By default a daemon or a durable job waits.",
    )
    max_parallel_turns: Count | None = setting(
        None, "Turns of conversations that execute at once. By default, `limits.max_runs`."
    )
    keep_last: CountFromZero = setting(
        0, "The latest messages that compaction leaves whole, as far as they fit in half of the room."
    )
    verify: Verify | None = setting(None, "A tool call that decides whether an agent succeeded.")
    subagent_model: Word | None = setting(
        None, "The named model of the subagents that an agent starts. By default, that agent's own."
    )
    compaction_model: Word | None = setting(
        None, "The named model that summarises a full context. By default, the agent's own."
    )

    @property
    def approve_globs(self) -> list[str]:
        return [each for each in self.approve if each not in ("none", "destructive", "all", "workflow_run", "delegate")]


class RunLimits(Section):
    """Limits on each run."""

    steps: Count = setting(500, "Model calls in a run.")
    tokens: Count | None = setting(
        None, "Tokens in a run, in and out. By default it may have 5,000,000, not counting those read from a cache."
    )
    cost: Cost | None = setting(None, "What a run may [spend](cost.md#prices).")
    deadline: Timeout = setting("3600s", "Time that a run spends executing. Waits do not count.")


class SubagentLimits(Section):
    """Limits on the subagents of each run."""

    breadth: Count = setting(10_000, "Subagents that a run may have at once. One more is refused.")
    total: Count | None = setting(None, "Subagents that a run may start in all. One more is refused.")
    rate: RateField = setting("1000/1s", "How fast a run starts them. The next waits.")


class LimitsSettings(Section):
    """Limits on runs, child processes and tool results."""

    run: RunLimits = section()
    subagents: SubagentLimits = section()
    max_runs: Count = setting(
        10_000,
        "Runs executing at once. A waiting run does not count, and `high` runs count only each other. "
        "If a model's first endpoint is `local:`, the default is 8.",
    )
    step_timeout: Timeout | None = setting(
        None, "The `timeout` of each step that has none, but for those that wait, or hold other steps or runs."
    )
    outage: Duration | None = setting(
        None,
        "How long a run waits for a model or a required server that is down. "
        "By default `24h` in a daemon and `10m` in a job. `0` fails at once.",
    )
    kill_grace: Duration = setting("5s", "How long a child has between TERM and KILL, or past its deadline.")
    tool_result_bytes: Annotated[Size, AfterValidator(_room_for_a_note)] = setting(
        "64KiB", "A larger result reaches the model as its head and tail."
    )


class LifecycleSettings(Section):
    """When the process reloads and exits, and with which code."""

    watch_config: bool = setting(False, "Reload when a file that the settings were read from changes.")
    run_until: Literal["auto", "idle", "drained"] = setting(
        "auto", "`idle` exits when no work is left, and `drained` only on a signal. `auto` decides by the starts."
    )
    drain_timeout: Duration = setting("25s", "How long work in flight may go on after SIGTERM or SIGINT.")
    run_id: Name | None = setting(
        None, "The job's id, by default a fresh one. With one, the job is durable, and resumes that run."
    )
    exit_code_map: Annotated[dict[str, Annotated[int, Field(ge=0, le=255)]], AfterValidator(_outcomes)] = setting(
        {}, "Exit codes to use instead, by status or by code."
    )

    def exit_code(self, status: Status) -> int:
        code = EXIT_CODES[status]
        return self.exit_code_map.get(status, self.exit_code_map.get(str(code), code))


class FileStoreSettings(Section):
    path: FilePath | None = setting(None, "The folder. By default, `$XDG_STATE_HOME/agentd/NAME`.")
    min_free: Size = setting("256MB", "Under twice this much free disk, `low` work is shed. Under it, all but `high`.")


class McpStoreSettings(Section):
    server: Word | None = setting(None, "The MCP server that offers the `state.*` tools.")


class PostgresStoreSettings(Section):
    url: DatabaseUrl | None = setting(None, "The database, as `postgresql://USER:PASSWORD@HOST/DATABASE`.")


class StoreSettings(Section):
    kind: Literal[StoreKind, "none"] | None = setting(
        None, "By default, the one that is set up below. Otherwise `file`, or `memory` for a job with no `run_id`."
    )
    file: FileStoreSettings = section()
    mcp: McpStoreSettings = section()
    postgres: PostgresStoreSettings = section()
    retention: Duration = setting("30d", "How long an ended run is kept.")

    @property
    def chosen_kind(self) -> StoreKind | None:
        if self.kind:
            return "memory" if self.kind == "none" else self.kind
        if self.mcp.server:
            return "mcp"
        if self.postgres.url:
            return "postgres"
        return "file" if self.file.path else None

    @property
    def is_on_a_server(self) -> bool:
        return self.chosen_kind in ("mcp", "postgres")


class WorkflowSecurity(Section):
    """Whether a model may change what is defined."""

    immutable: bool = setting(False, "Stop the model from defining workflows or subscriptions.")


def _cgroup_spec(value: Json, _: object) -> Path | Literal["auto"]:
    return "auto" if value == "auto" else resolve_path(value)


def _not_nothing(size: int) -> int:
    if not size:
        raise ValueError("must be more than 0. For no limit, leave it out.")
    return size


class Cgroup(Section):
    """Limits on the memory and processes of each child, which cgroup v2 enforces."""

    spec: Annotated[Path | Literal["auto"], *parsed(_cgroup_spec, "`auto` or path", "string")] | None = setting(
        None, "The cgroup v2 under which each child gets a leaf: agentd's own, or a folder. `auto` if a limit is set."
    )
    memory_max: Annotated[Size, AfterValidator(_not_nothing)] | None = setting(
        None, "For each child, with its descendants. One that exceeds it is killed."
    )
    pids_max: Count | None = setting(None, "Processes and threads, for each child with its descendants.")


class SecuritySettings(Section):
    """Limits on children and on the model, and the certificates to trust."""

    cgroup: Cgroup = section()
    workflows: WorkflowSecurity = section()
    destinations: DestinationSettings = section()
    allow_trifecta: bool = setting(False, "Let one agent hold tools with all three tags.")
    tls_ca: Annotated[FilePath, AfterValidator(_certificates)] | None = setting(
        None, "A PEM file of certificates to trust, besides the system's."
    )


class Address(NamedTuple):
    """The host and port at which metrics and health checks are served."""

    host: str
    port: int


def _address(value: Json, _: object) -> Address:
    host, _, port = str(value).strip().rpartition(":")
    if not (port.isascii() and port.isdecimal() and int(port) < 2**16):
        raise ValueError(f"{value!r} is not an address. Write it like 127.0.0.1:9090, or 0.0.0.0:9090 for all.")
    return Address(host.strip("[]") or ("0.0.0.0" if str(value).startswith(":") else "127.0.0.1"), int(port))


def _traceparent(value: Json, _: object) -> Upstream | None:
    """It comes from whatever started us, and a bad one must not stop the work."""
    upstream = None if value is None else parse_traceparent(str(value))
    if value is not None and upstream is None:
        warn("observability.traceparent is not 00-TRACE-SPAN-FLAGS, in hex. Each run gets a trace of its own.")
    return upstream


class ObservabilitySettings(Section):
    """Logs, metrics and health checks."""

    metrics_addr: Annotated[Address, *parsed(_address, "address", "string", "integer")] | None = setting(
        None, "`HOST:PORT` for `/metrics`, `/healthz` and `/readyz`. They need no key."
    )
    health_file: FilePath | None = setting(None, "Rewritten every 5 s while the supervisor's loop is live.")
    heartbeat_url: Url | None = setting(
        None, "Fetched each minute while a daemon is well, and once by a job that has completed."
    )
    traceparent: Annotated[Upstream | None, *parsed(_traceparent, "text", "string")] = setting(
        None, "A W3C `traceparent`. Every run is then a part of that trace, below that span."
    )
    log_level: Literal["debug", "info", "warn", "error"] = setting("info", "The least level to log.")
    log_format: Literal["auto", "json", "text"] = setting("auto", "`auto` is text on a terminal, and else JSON.")
    log_content: bool = setting(False, "Log what is said and read, and not only its size.")


class Settings(Section):
    """The supervisor's settings."""

    agent: AgentSettings = section()
    intelligence: IntelligenceSettings = section()
    mcp: McpSettings = section()
    limits: LimitsSettings = section()
    lifecycle: LifecycleSettings = section()
    security: SecuritySettings = section()
    observability: ObservabilitySettings = section()
    notify: Channels = setting([], "Where a person is told what happened: each an Apprise URL, or a map.")
    store: StoreSettings = section()
    engine: EngineSettings = section()
    a2a: A2aSettings = section()
    webhooks: WebhooksSettings = section()
    interface: InterfaceSettings = section()
    skills: SkillsSettings = section()
    vars: Annotated[dict[str, Data], NoSecret] = setting({}, "Values that templates read as `config.NAME`.")
    workflows: Many[Workflow] = setting([], "Definitions: each inline, `{name, file}` or `{dir, glob}`.")

    _invocation: Invocation = PrivateAttr(default_factory=Invocation)

    @property
    def invocation(self) -> Invocation:
        return self._invocation

    def with_invocation(self, invocation: Invocation) -> Self:
        copy = self.model_copy()
        copy._invocation = invocation
        vars(copy).pop("is_daemon", None)  # It is cached, and a copy may have another `run_until`.
        return copy

    @cached_property
    def is_daemon(self) -> bool:
        """Whether the process stays up when it is idle, as a job does not.

        Under `run_until: auto`, it does if it has a listener or a long-lived start, or if only an operator could start
        a run.
        """
        if self.lifecycle.run_until != "auto":
            return self.lifecycle.run_until == "drained"
        if self.a2a.listen:
            return True
        starts = [start for workflow in self.workflows for _, start in workflow.starts()]
        if any(each.long_lived for each in starts):
            return True
        return bool(starts) and all(each.kind != "once" for each in starts)

    @property
    def outage_limit(self) -> float:
        """Seconds for which a run waits out an outage."""
        if self.limits.outage is not None:
            return self.limits.outage
        return 24 * 3600 if self.is_daemon else 600

    @property
    def converses(self) -> bool:
        return bool(self.a2a.listen and self.intelligence.endpoints)

    @property
    def webhook_certificate(self) -> Certificate:
        place, own = self.webhooks.listen, self.webhooks.tls
        return self.a2a.tls if place and place.scheme == "https" and not own.model_fields_set else own

    @property
    def store_kind(self) -> StoreKind:
        is_durable = self.is_daemon or self.lifecycle.run_id or self.agent.ask_human_fallback == "wait"
        return self.store.chosen_kind or ("file" if is_durable else "memory")

    def can_ask(self, has_person: bool, has_socket: bool) -> bool:
        """Whether a request for a person is made at all. It takes someone at hand, or a way to answer later."""
        if has_person or self.a2a.listen or self.interface.public_url:
            return True
        is_wanted = self.agent.ask_human_fallback != "fail" or bool(self.notify)
        return is_wanted and (has_socket or self.engine.is_fleet)

    @property
    def control_tools(self) -> tuple[str, ...]:
        barred = ("workflow_define", "subscribe") if self.security.workflows.immutable else ()
        return tuple(name for name in self.agent.tools.internal if name not in barred)

    @property
    def tls_ca(self) -> str | None:
        return str(self.security.tls_ca) if self.security.tls_ca else None
