"""The client that the MCP conformance suite starts: `python -m tests.tools.conformance_client URL`.

It speaks no MCP. It is an operator with a scripted model that calls each tool: it runs `agentd`, answers its questions
with `agentd runs`, and runs `agentd login` when told to.
"""

import json
import os
import re
import shlex
import sys
import tempfile
from pathlib import Path

import httpx2

from agentd.testing import Call, ScriptedModel
from tests.support.command import Agentd, eventually

SCENARIO = os.environ["MCP_CONFORMANCE_SCENARIO"]
CONTEXT = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
BROWSER = {"BROWSER": "curl --silent --location --output /dev/null %s"}
SAMPLES = {"string": "a", "number": 2, "integer": 2, "boolean": True}
MOST_LOGINS = 3
TAKES_NO_CALLS = "json-schema-ref-no-deref"
"""Its server only lists a tool, so a job that calls it is rightly `partial`."""


def oauth_settings(url):
    """What the scenario hands an operator."""
    if SCENARIO == "auth/basic-cimd":
        return {
            "client_id": "https://conformance-test.local/client-metadata.json",
            "redirect_uri": "http://127.0.0.1:3000/callback",
        }
    given = {"client_secret": "client_secret", "private_key": "private_key_pem"}
    oauth = {key: f"{{{{secret:{name}}}}}" for key, name in given.items() if name in CONTEXT}
    if not oauth:
        return None
    metadata = url.replace("/mcp", "/.well-known/oauth-protected-resource/mcp")
    issuer = CONTEXT.get("issuer") or httpx2.get(metadata).json()["authorization_servers"][0]
    grant = "client_credentials" if "client-credentials" in SCENARIO else "authorization_code"
    return oauth | {"client_id": CONTEXT["client_id"], "issuer": issuer, "grant": grant}


def call_each_tool(request):
    if "toolCalls" in CONTEXT and "do not fit" in "".join(request.results[1:]):
        # The scenario gives a null where its own schema wants a boolean. Told so, a model leaves it out.
        name, arguments = CONTEXT["toolCalls"][-1].values()
        return Call(f"it__{name}", {key: value for key, value in arguments.items() if value is not None})
    if request.results:
        return "\n".join(request.results)
    if "toolCalls" in CONTEXT:
        return [Call(f"it__{call['name']}", call["arguments"]) for call in CONTEXT["toolCalls"]]
    schemas = {each["function"]["name"]: each["function"]["parameters"] for each in request.body["tools"]}
    if SCENARIO == "json-schema-2020-12-preservation":
        (echo,) = (name for name in schemas if "echo" in name)
        return Call(echo, {"schema": schemas["it__json_schema_2020_12_tool"]})
    calls = [Call(name, sample(schema)) for name, schema in schemas.items() if name.startswith("it__")]
    return calls + [Call("resource_read", {"server": "it"})] * ("resource_read" in schemas) or "There are no tools."


def sample(schema):
    if schema.get("type") == "object":
        return {name: sample(schema["properties"][name]) for name in schema.get("required", ())}
    return SAMPLES.get(schema.get("type"))


def run_job(agentd, config, run_id):
    while True:
        run, answered = agentd.start("-c", config, "--run-id", run_id), set()
        while True:
            eventually(lambda: run.events("proc.exit") or len(run.events("request.open")) > len(answered))  # noqa: B023
            if not (asked := {event["id"] for event in run.events("request.open")} - answered):
                break
            for request in json.loads(agentd.run("runs", "pending", "-c", config, "--json").stdout):
                agentd.run("runs", "answer", request["id"], json.dumps(sample(request["schema"])), "-c", config)
            answered |= asked
        print(run.finish().stdout, run.stderr, file=sys.stderr)
        if run.status != "waiting":
            return run


def main(url):
    script = [call_each_tool] * 20
    with tempfile.TemporaryDirectory() as folder, Agentd(Path(folder)) as agentd, ScriptedModel(script) as model:
        agentd.env |= BROWSER | {name: value for name, value in CONTEXT.items() if isinstance(value, str)}
        server = {"name": "it", "endpoint": url, "oauth": oauth_settings(url)}
        settings = {"agent": {"instruction": "Call each tool."}, "intelligence": {"endpoints": model.url}}
        config = agentd.config(
            settings | {"mcp": {"servers": [server], "connect_timeout": 20}, "store": {"kind": "file"}}
        )
        for logins in range(MOST_LOGINS + 1):
            run = run_job(agentd, config, f"run-{logins}")
            if SCENARIO == TAKES_NO_CALLS and run.status == "partial":
                return 0
            advice = re.findall(r"Run `agentd (login [^`]+)`", run.stderr)
            if not advice or logins == MOST_LOGINS:
                return run.code
            login = agentd.run(*shlex.split(advice[-1]), "-c", config)
            print(login.stderr, file=sys.stderr)
            if login.code and "is stored" not in login.stderr:
                return login.code
    return None


sys.exit(main(sys.argv[-1]))
