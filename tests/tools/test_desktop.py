import json

import pytest

from agentd.config.secrets import reveal
from tests.support.settings import JOB, URL, loaded, problem, write
from tests.support.settings import scratch_folder as scratch_folder

KEY = "sk-0123456789"


def flags(servers, group="mcpServers", name="mcp.json"):
    return *JOB, "--mcp-config", write(name, json.dumps({group: servers, "theme": "dark"}, indent=1))


@pytest.mark.parametrize("group", ["mcpServers", "servers"])
def test_a_desktop_file_is_read_and_its_credentials_become_secrets(group):
    found = loaded(
        *flags(
            {
                "My Files": {
                    "command": "npx",
                    "args": ["-y", 80],
                    "env": {"API_KEY": KEY, "MODE": "very-verbose"},
                    "autoApprove": [],
                    "transportType": "stdio",
                },
                "web": {
                    "type": "http",
                    "url": URL,
                    "headers": {"Authorization": "Bearer abcdefghij"},
                    "disabled": False,
                },
                "off": {"command": "x", "disabled": True},
            },
            group,
        )
    )
    files, web = found.settings.mcp.servers
    assert (files.name, files.command, files.args) == ("My-Files", "npx", ("-y", "80"))
    assert reveal(files.env) == {"API_KEY": KEY, "MODE": "very-verbose"}
    assert (web.endpoint.value, reveal(web.headers)) == (URL, {"Authorization": "Bearer abcdefghij"})
    assert found.redactor.mask(f"{KEY} abcdefghij very-verbose") == "*** *** very-verbose"


def test_a_server_of_type_sse_is_pinned_to_that_transport():
    [server] = loaded(*flags({"old": {"type": "sse", "url": URL}})).settings.mcp.servers
    assert server.protocol == "sse"


def test_variables_are_filled_in_as_editors_do(tmp_path):
    entry = {
        "command": "x",
        "args": ["${workspaceFolder}", "${PWD}", "${env:A}", "${B:-b}"],
        "env": {"X": "${MY_TOKEN}"},
    }
    found = loaded(*flags({"s": entry}, "servers", ".vscode/mcp.json"), A="a", PWD="/some/folder", MY_TOKEN=KEY)
    [server] = found.settings.mcp.servers
    assert (server.args, reveal(server.env)) == ((str(tmp_path), "/some/folder", "a", "b"), {"X": KEY})
    assert found.redactor.mask(f"{KEY} /some/folder") == "*** /some/folder"


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("npx", "must be an object"),
        ({"type": "carrier-pigeon", "url": URL}, "is not supported"),
        ({"command": "x", "timeout": 60}, "differ on the unit"),
        ({"command": "x", "arg": []}, "Did you mean 'args'"),
        ({"command": "x", "args": ["${MY_TOKEN}"]}, "would show on a command line"),
        ({"command": "x", "env": {"A": "${input:a}"}}, "is not an environment variable"),
        ({}, "needs an endpoint, a command or both"),
    ],
)
def test_an_entry_that_cannot_be_honoured_is_refused_with_its_line(entry, message):
    found = problem(*flags({"s": entry}), MY_TOKEN=KEY)
    assert found.startswith("mcp.json:") and message in found


def test_a_file_without_servers_is_refused():
    assert 'needs an "mcpServers"' in problem(*flags({}, "tools"))
