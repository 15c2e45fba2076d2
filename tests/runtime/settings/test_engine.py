import json
import subprocess
import sys
from unittest.mock import patch

import pytest

from tests.support.durable import chain
from tests.support.settings import URL, problem, scratch_folder, settings, write  # noqa: F401

FLEET = {
    "engine": {"kind": "temporal"},
    "agent": {"name": "clerk"},
    "store": {"postgres": {"url": "postgresql://127.0.0.1/agents"}},
    "workflows": [chain("w")],
}


def flags(engine=(), **changes):
    return "-c", write("agentd.json", json.dumps(FLEET | {"engine": FLEET["engine"] | dict(engine)} | changes))


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"agent": {}}, "needs agent.name"),
        ({"store": {}}, "needs a store that its replicas share"),
        (
            {"store": {"mcp": {"server": "state"}}, "mcp": {"servers": [{"name": "state", "endpoint": URL}]}},
            "Drain every replica, write a config with store.postgres.url in place of store.mcp, and run: agentd store",
        ),
        ({"workflows": [chain("w", start="once")]}, "cannot run a job"),
        ({"lifecycle": {"run_until": "idle"}}, "cannot run a job"),
        ({"lifecycle": {"run_id": "x"}}, "lifecycle.run_id: cannot work on a fleet"),
        ({"init": {"watchdog": {"require": {"workflow": "w"}}}}, "watchdog.require: cannot work on a fleet"),
        ({"engine": {"tls": {"key": "a.pem"}}}, "needs engine.tls.cert"),
        ({"engine": {"tls": {"enabled": False, "cert": "a.pem"}}}, "would do nothing"),
        ({"engine": {"address": "t.example:7233", "tls": False, "api_key": "{{secret:KEY}}"}}, "in the clear"),
        ({"engine": {"api_key": "in-the-file"}}, "literal secret"),
        *(({"engine": {"address": each}}, "HOST:PORT") for each in ("host", "https://host:7233", "a:b@c:1", "h:99999")),
    ],
)
def test_what_cannot_work_on_a_fleet_is_refused_by_name(changes, words):
    assert words in problem(*flags(**changes), KEY="a-secret-value")


def test_settings_for_temporal_are_refused_unless_the_kind_is_given():
    given = "--workflows", json.dumps(chain("w")), "--engine.address", "t.example:7233"
    assert "would do nothing without kind: temporal" in problem(*given)
    assert not settings(*given, "--engine.kind", "local").engine.is_fleet


def test_a_missing_extra_gets_the_command_that_installs_it():
    with patch.dict(sys.modules, {"temporalio": None}):
        assert "pip install '.[temporal]'" in problem(*flags())


@pytest.mark.parametrize(
    ("engine", "uses_tls"),
    [
        ({}, False),
        ({"address": "[::1]:7233"}, False),
        ({"tls": True}, True),
        ({"tls": {"cert": "a.pem"}}, True),
        ({"address": " t.example:7233 "}, True),
        ({"address": "t.example:7233", "tls": False}, False),
    ],
)
def test_tls_is_on_off_loopback_unless_it_is_turned_off(engine, uses_tls):
    assert settings(*flags(engine)).engine.uses_tls == uses_tls


def test_the_local_engine_loads_nothing_of_the_fleet():
    code = "import sys, agentd.app.launch; sys.exit(bool({'agentd.fleet', 'temporalio'} & sys.modules.keys()))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
