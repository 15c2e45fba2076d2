"""The table of the Rust agentd's spellings: what each is read as, or why it is refused.

Rows are applied in order, before validation. docs/compatibility.md is generated from them. Those for a workflow's
definition are in `workflow_spellings.py`.
"""

from agentd.app.rust import control_tools, rewrites
from agentd.app.rust.rules import Fixed, Refused, Renamed, Reworded, Rewritten, Rule

_TACTICS = {"refuse": "fail", "slow": "wait"}
_USE_AN_EVENT = "Give a workflow an `event` start, which runs at once."
_USE_A_SERVER = "Declare the server in `mcp.servers`. Its tools are offered like any others."
_NO_AAUTH = "There is no AAuth. Use a token, a client certificate or OAuth."
_GIVE_THE_ISSUER = "Give `issuer`, whose metadata names it."
_ONE_RULE = "A caller is matched by `san`, `bearer` or `uid`."

SETTINGS: tuple[Rule, ...] = (
    Rewritten(
        "agent.prompt",
        rewrites.prompt,
        "The task, in a `once` workflow named `prompt`. `agent.instruction` is then its standing policy.",
    ),
    Rewritten(
        "agent.tools.internal",
        control_tools.allow,
        "Also takes `all`, `none`, `exec`, and the names and families [below](#control-tools). Under "
        "`config_version: 2`, a list without `exec` denies that tool, to steps too.",
    ),
    Rewritten(
        "agent.preflight",
        control_tools.preflight,
        "No separate call classifies a message. With `auto` the agent is given `plan`, and decides in its turn whether "
        "to plan or to ask back. `never` adds nothing, and `always` is refused.",
    ),
    Rewritten("agent.tools.mcp", rewrites.server_tools, "`all`, `none` or names, read as `agent.tools.allow`."),
    Fixed("agent.tools.code", ("all",), "Python functions are a server's tools, so `agent.tools.deny` narrows them."),
    Rewritten(
        "tools.disabled",
        control_tools.disable,
        "Taken out of `agent.tools.internal`, or added to `agent.tools.deny`. A glob such as `*.delete` does both.",
    ),
    Rewritten(
        "a2a.peers",
        control_tools.withhold_delegate,
        "A model's `delegate` counts as `egress` here. If a conversation under `config_version: 2` would then hold all "
        "three tags, the model is not given it, with a warning. Steps still reach the peers.",
    ),
    Refused("tools.overrides", _USE_A_SERVER),
    Fixed("agent.wake_on", ("a2a_message",), _USE_AN_EVENT),
    Refused("agent.on_workflow_finished", _USE_AN_EVENT),
    Refused(
        "agent.conversation_budget",
        "`limits.run` bounds each turn, and a budget window with `workflow: conversation` bounds them all.",
    ),
    Renamed("context.model_window", "intelligence.context_window"),
    Renamed("context.compact_at", "intelligence.compact_at"),
    Renamed("context.keep_last", "agent.keep_last"),
    Rewritten("intelligence.auth", rewrites.model_auth, "`kind: static` is read as `token` or `headers`."),
    Fixed(
        "intelligence.swap_policy",
        ("finish-on-old",),
        "After a reload, a call in flight ends on the old model and the next goes to the new one.",
    ),
    Refused("intelligence.structured_output", "A step's `output_schema` is sent in the form that the endpoint takes."),
    Reworded("intelligence.budget.on_exhausted", _TACTICS),
    Reworded("intelligence.budget.lifetime_tokens", {"0": None}),
    Rewritten(
        "intelligence.budget.degrade",
        rewrites.degrade,
        "`{model}` is read as a named model, `degraded`, and as `degrade_to: degraded`.",
    ),
    Refused("intelligence.budget.slow", "Calls go at full speed until a window is spent, and then wait."),
    Refused("intelligence.budget.reserve", "A call is counted by what it used, once it is answered."),
    Refused("intelligence.budget.scope", "Give a window a `workflow`, or use `limits.run`."),
    Fixed("intelligence.budget.windows[].reset", ("00:00Z",), "Windows follow the calendar, in UTC."),
    Refused("intelligence.budget.windows[].requests", "Limit `tokens` or `cost`."),
    Refused("mcp.servers[].auth.token_url", _GIVE_THE_ISSUER),
    Refused("mcp.servers[].oauth.token_url", _GIVE_THE_ISSUER),
    Rewritten(
        "mcp.servers[].auth",
        rewrites.server_auth,
        "`static` is read as `headers`, and `oauth2` as `oauth`. `aws`, `spiffe` and the `device` grant are refused.",
    ),
    Refused("mcp.servers[].ns", "A server's `name` is the prefix of its tools."),
    Fixed("mcp.servers[].aauth", ("false",), _NO_AAUTH),
    Refused("mcp_servers", "Write `mcp: {servers: [...]}`."),
    Rewritten(
        "a2a.peers[].auth",
        rewrites.peer_auth,
        "`static` is read as `bearer` or `headers`. The other kinds are refused.",
    ),
    Renamed("a2a.principals[].match.bearer_ref", "match.bearer"),
    Refused("a2a.principals[].match.sub", _ONE_RULE),
    Refused("a2a.principals[].match.any", _ONE_RULE),
    Refused("a2a.principals[].match.aauth_agent", _NO_AAUTH),
    Refused("a2a.principals[].quotas", "Use a workflow's `concurrency`, or a budget window."),
    Rewritten(
        "a2a.principals[].grants",
        rewrites.grants,
        "They name workflows here. `workflow.*` and `workflow.run` are read as `*`, and other commands are refused.",
    ),
    Fixed("a2a.push.enabled", ("false",), "A caller follows its task with `SubscribeToTask`, or asks with `GetTask`."),
    Fixed("a2a.push.allow_private", ("false",), "Nothing is pushed to a caller's URL."),
    Refused("a2a.conversation_ttl", "A conversation's turns are kept for `store.retention`."),
    Fixed("webhooks.default_auth.hmac.algo", ("sha256",), "Signatures are HMAC-SHA256."),
    Refused("interface.display", "The clients have one layout."),
    Rewritten("store.kind", rewrites.store_kind, "`http` is refused. Use `postgres` or `mcp`."),
    Refused("store.http", "Use a `postgres` or an `mcp` store."),
    Refused("store.prefix", "`agent.name` keeps instances apart in one store."),
    Refused("store.timeout", "For an `mcp` store, set its server's `timeout`."),
    Fixed("store.on_error", ("halt",), "Nothing is done until the store has recorded it."),
    Refused("store.durability", "Every effect is saved before it is made."),
    Refused("store.checkpoint", "Every effect is saved before it is made."),
    Fixed("store.audit", ("true",), "Commands are always recorded in the store."),
    Rewritten(
        "limits.subagents.depth",
        rewrites.subagent_depth,
        "Any depth from 1 holds, since a subagent starts none of its own. 0 is refused.",
    ),
    Refused(
        "limits.inline_max_bytes", "Outputs stay in the journal. `limits.tool_result_bytes` bounds a model's view."
    ),
    Fixed("lifecycle.idle_grace", ("0", "0s"), "A job exits as soon as it has no work and no start is due."),
    Reworded("observability.log_level", {"trace": "debug"}),
    Fixed("observability.audit.sink", ("log", "store"), "Each command is always recorded in both."),
    Refused("observability.otel", "Set `OTEL_EXPORTER_OTLP_ENDPOINT` and the other standard variables."),
    Refused("observability.events_ring", "Use `agentd logs`, or the clients' debug screen."),
    Refused("observability.report_file", "`--json` prints a job's outcome."),
    Rewritten(
        "security.exec",
        rewrites.exec_server,
        "Read as the server [`agentd dev exec`](dev.md#one-command-at-a-time), named `exec` and tagged `sensitive` "
        "and `egress`.",
    ),
    Reworded("security.cgroup.memory_max", {"max": None}),
    Reworded("security.cgroup.pids_max", {"max": None}),
    Refused("security.aauth", _NO_AAUTH),
    Refused("skills.sources", "Put the skills in a folder, and set `skills.dir`."),
    Refused("skills.max_loaded", "A model reads a skill when it needs one, and compaction makes room."),
    Refused("memory", "Its limits are fixed."),
    Refused("knowledge", _USE_A_SERVER),
    Refused("search", _USE_A_SERVER),
    Refused("goal", "Use a `loop` start with `until`, or `agent.verify`."),
)

OVER_WORKFLOWS: tuple[Rule, ...] = (
    Rewritten("webhooks.default_auth", rewrites.default_auth, "The `auth` of each `webhook` start that has none."),
)
"""Settings that stand for a field of many steps."""

SECTIONS = "context", "tools", "a2a.push", "observability.audit"
"""The sections that we do not have. Each is dropped once the rows above have emptied it."""
