"""From a host's `Order` to the settings of its job."""

from pathlib import Path

from agentd.app.invoking import invoked
from agentd.app.library.channel import Order
from agentd.app.loading import Loaded, load
from agentd.app.sources import Sources
from agentd.base.attachments import attachment_at, attachment_of
from agentd.base.errors import ConfigError
from agentd.base.messages import Attachment
from agentd.config.origin import Origin, sourced
from agentd.runtime.settings.invocation import Invocation


def load_order(order: Order) -> Loaded:
    """Raises `ConfigError`."""
    origin = Origin()
    sources = Sources(
        files=list(map(Path, order.files)),
        mcp_servers=sourced(order.servers, origin),
        has_local_tools=bool(order.tools),
    )
    for path, value in order.settings.items():
        sources.overrides.put_path(path.split("."), sourced(value, origin), origin)
    loaded = load(sources)
    if loaded.settings.engine.is_fleet and (order.tools or order.wants_events or order.decides):
        raise ConfigError("tools, on_event and on_request cannot work on a fleet, whose runs may be on any replica.")
    invocation = Invocation(
        workflow=order.workflow,
        inputs=order.inputs,
        has_foreign_inputs=bool(order.inputs),  # A program passes on what its own users wrote.
        attachments=tuple(_attachment(name, content) for name, content in order.attachments.items()),
        output_schema=None if loaded.settings.workflows else order.output_schema,  # Then only the host checks it.
    )
    return invoked(loaded, invocation)


def _attachment(name: str, content: bytes | None) -> Attachment:
    try:
        return attachment_at(Path(name)) if content is None else attachment_of(name, content)
    except OSError as error:
        raise ConfigError(f"attachments: {name}: {error.strerror}.") from None
    except ValueError as error:
        raise ConfigError(f"attachments: {error}.") from None
