"""The `notify` section: the channels on which a person is told what happened."""

from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from typing import Annotated, get_args

from pydantic import ValidationInfo

from agentd.base.errors import suggest
from agentd.base.notices import NoticeEvent, TroubleEvent
from agentd.base.values import Json
from agentd.config.fields import Many, Section, Shorthand, Word, parsed, required, setting, text_of
from agentd.config.secrets import Secret, vault_of
from agentd.config.validation import Location
from agentd.workflow.definition import Workflow


def _apprise_url(value: Json, info: ValidationInfo) -> Secret:
    """Only Apprise can tell whether it is sound, and that is slow to load: see `notices/channels.py`."""
    return Secret(vault_of(info).passed_on("to", text_of(value)).strip())


class ChannelSettings(Section):
    """A place to which messages go, and which of them it takes."""

    to: Annotated[Secret, *parsed(_apprise_url, "URL", "string")] = required(
        "An Apprise URL, such as `slack://…`, `mailtos://…` or `ntfys://…`."
    )
    name: Word | None = setting(None, "A name for a `human` step's `to`. It gets such a request whatever it takes.")
    on: Many[NoticeEvent] = setting(
        [*get_args(TroubleEvent), "message"], "The events that it takes. By default, all but `run.completed`."
    )
    workflows: Many[Word] = setting(
        "*", "Globs over the workflows whose events it takes. An event of the whole instance belongs to all."
    )

    def takes(self, event: NoticeEvent, workflow: str) -> bool:
        return event in self.on and (not workflow or any(fnmatchcase(workflow, glob) for glob in self.workflows))


Channels = Many[Annotated[ChannelSettings, Shorthand("to")]]


def check_notify(channels: Sequence[ChannelSettings], workflows: Sequence[Workflow]) -> Iterator[tuple[Location, str]]:
    """Finds the channels that would take nothing, and the `notify` and `human` steps that would reach nobody."""
    names = [workflow.name for workflow in workflows]
    for number, channel in enumerate(channels):
        for field in ("on", "workflows"):
            if not (getattr(channel, field) or channel.name):
                yield ("notify", number, field), "is empty, so the channel would take nothing. Leave it out."
        for glob in channel.workflows if names else ():
            if not any(fnmatchcase(name, glob) for name in names) and not any(each in glob for each in "*?["):
                yield ("notify", number, "workflows"), f"no workflow is named {glob!r}. {suggest(glob, names)}"
    named = [channel.name for channel in channels if channel.name]
    for number, workflow in enumerate(workflows):
        for place, step in workflow.walk():
            if step.kind == "human" and (to := getattr(step, "to", None)) and to not in named:
                problem = f"no channel under notify has the name {to!r}. {suggest(to, named)}"
                yield ("workflows", number, *place, "to"), problem
        if not any(channel.takes("message", workflow.name) for channel in channels):
            problem = "would reach nobody. Add a channel under notify that takes this workflow's `message` events."
            for place, step in workflow.walk():
                if step.kind == "notify":
                    yield ("workflows", number, *place, "kind"), problem
