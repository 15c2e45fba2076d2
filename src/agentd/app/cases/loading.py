"""The settings that cases run under: the real ones, read without a secret."""

import copy
from pathlib import Path

from agentd.app.settings import Settings, check_workflows
from agentd.app.sources import Sources, with_servers
from agentd.app.workflows import include_workflows
from agentd.base.errors import ConfigError
from agentd.config.secrets import REFERENCE, Vault
from agentd.config.validation import problem_at, validate
from agentd.config.warnings import gathering_warnings

_UNUSED = "store", "engine", "notify", "observability", "webhooks", "lifecycle", "init"
"""Sections about the process and what it reaches, of which a case has none."""
_STAND_IN = "stand-in.invalid"


class NoSecrets(Vault):
    """Gives a stand-in for each secret, which will do as a token, a URL or a part of either. It is never sent."""

    def expand(self, text: str) -> str:
        return REFERENCE.sub(lambda found: _STAND_IN if found.start() else f"https://{_STAND_IN}", text)

    def read(self, path: Path) -> str:
        return _STAND_IN


def load_for_cases(sources: Sources) -> Settings:
    """Raises `ConfigError`."""
    sources = copy.deepcopy(sources)
    with gathering_warnings():
        raw, problems = with_servers(sources), sources.problems
        include_workflows(raw, problems)
        for key in _UNUSED:
            raw.pop(key, None)
        settings, broken = validate(Settings, raw, NoSecrets({}), problems)
    found = check_workflows(settings, broken)
    problems += (problem_at(raw, place, text) for place, text in found if place[0] not in _UNUSED)
    if not (problems or settings.workflows or settings.agent.instruction or settings.converses):
        problems.append(
            "there is no workflow or instruction to test. Give -c FILE, or go to a folder with agentd.yaml."
        )
    if problems:
        raise ConfigError(*problems)
    return settings
