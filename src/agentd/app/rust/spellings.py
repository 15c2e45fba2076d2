"""The table of the Rust agentd's spellings of settings: what each is read as, or why it is refused.

Rows are applied in order, before validation. docs/compatibility.md is generated from them.
"""

from agentd.app.rust.rules import Renamed, Reworded, Rule

SETTINGS: tuple[Rule, ...] = (
    Renamed("context.model_window", "intelligence.context_window"),
    Reworded("observability.log_level", {"trace": "debug"}),
)

OVER_WORKFLOWS: tuple[Rule, ...] = ()
"""Settings that stand for a field of many steps."""
