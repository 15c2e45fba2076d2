"""`agentd tools` shows what each agent holds, and what the gate will make of a call."""

import json

import pytest

pytestmark = pytest.mark.slow

TOOLS = '''
from agentd import tool

@tool(read_only=True)
def read() -> str:
    """Read the mail."""

@tool
def delete() -> str: ...

@tool(destructive=False)
def send(to: str) -> str: ...

@tool(destructive=False, idempotent=True)
def label(name: str) -> str: ...

@tool
def purge() -> str: ...

@tool
def hidden() -> str: ...
'''
CONFIG = """
intelligence: { endpoints: "http://127.0.0.1:1/v1" }
agent:
  approve: destructive
  tools: { deny: [mail.hidden] }
  rules:
    - { tool: mail.purge, then: deny, reason: Never. }
    - { tool: mail.label, when: args.name == 'spam', then: ask }
mcp:
  servers:
    - { name: mail, command: agentd, args: [serve, mcp, mail.py], tags: { send: egress, label: [] } }
    - { name: gone, command: no-such-program, required: false }
workflows:
  - name: triage
    steps:
      start: { kind: manual }
      look: { kind: agent, depends_on: start, instruction: Look., tools: [mail.read] }
      act: { kind: agent, depends_on: look, instruction: Act. }
      done: { kind: finish, depends_on: act }
"""


def test_each_agent_is_listed_with_its_own_tools_and_their_approvals(agentd):
    agentd.config(CONFIG)
    (agentd.folder / "mail.py").write_text(TOOLS)
    run = agentd.run("tools", "--json")
    look, act = json.loads(run.stdout)
    assert (look["step"], [each["name"] for each in look["tools"]]) == ("look", ["mail.read"])
    assert {each["name"]: (each["hints"], each["tags"], each["approval"], each["why"]) for each in act["tools"]} == {
        "mail.read": (["read-only"], ["untrusted_input"], "no", []),
        "mail.delete": (["destructive"], ["untrusted_input"], "yes", ["agent.approve asks"]),
        "mail.send": ([], ["egress"], "no", ["an address of unknown origin asks"]),
        "mail.label": (["idempotent"], [], "depends", ["agent.rules[1] asks when args.name == 'spam'"]),
        "mail.purge": (["destructive"], ["untrusted_input"], "denied", ["agent.rules[0] denies it (Never.)"]),
    }
    assert (run.code, "the MCP server gone is down" in run.stderr) == (1, True)
