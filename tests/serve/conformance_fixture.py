"""What the official MCP conformance suite's server scenarios call, for the features that `agentd serve` has.

It needs Node 22, and `npm install --prefix .peers @modelcontextprotocol/conformance@0.2.0-alpha.12`. Then, as root:

unshare --net sh -c '
  ip link set lo up
  .venv/bin/agentd serve mcp tests/serve/conformance_fixture.py --transport http --store "$(mktemp -d)" &
  until curl -so /dev/null http://127.0.0.1:3545/; do sleep 0.1; done
  for era in 2025-11-25 2026-07-28; do
    .peers/node_modules/.bin/conformance server --url http://127.0.0.1:3545/mcp --suite all --spec-version $era
  done
  kill $!'
"""

from typing import Annotated

from pydantic import Field

from agentd import interrupt, node, resource, tool


@tool
def test_simple_text() -> str:
    """Returns text."""
    return "This is a simple text response for testing."


@tool
def test_error_handling() -> str:
    """Always fails."""
    raise RuntimeError("This tool intentionally returns an error for testing")


@tool
def test_custom_headers(region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})]) -> str:
    """Takes an argument that is mirrored in a header."""
    return region


@node
def test_elicitation(message: str) -> str:
    """Asks once."""
    return f"User response: {interrupt('ask', message)}"


@node
def test_input_required_result_elicitation() -> str:
    """Asks for a name."""
    return f"Hello, {interrupt('ask', 'What is your name?')}!"


@node
def test_input_required_result_request_state() -> str:
    """Carries its state across a pause."""
    interrupt("ask", "Please confirm")
    return "state-ok"


@node
def test_input_required_result_multi_round() -> str:
    """Asks twice."""
    return f"{interrupt('ask', 'Step 1: What is your name?')} {interrupt('ask', 'Step 2: What is your colour?')}"


@node
def test_input_required_result_tampered_state() -> str:
    """Refuses a state that was changed."""
    return str(interrupt("ask", "Please confirm"))


@node
def test_streaming_elicitation() -> str:
    """Asks without sending a request of its own."""
    return str(interrupt("ask", "Please confirm"))


@resource("test://static-text")
def text() -> str:
    """Some text."""
    return "This is the content of the static text resource."


@resource("test://static-binary")
def binary() -> bytes:
    """Some bytes."""
    return b"\x89PNG\r\n\x1a\n"


@resource("test://watched-resource")
def watched() -> str:
    """Something to subscribe to."""
    return "watched"
