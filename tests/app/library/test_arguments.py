"""`output_type`, `inputs`, `workflow` and `attachments`."""

import json
import socket
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Literal

import pytest
from pydantic import BaseModel, field_validator

from agentd import ConfigError, Result, Usage, run
from agentd.app.library.typed import OutputType
from agentd.testing import Call
from tests.app.library.test_client import giving

pytestmark = pytest.mark.usefixtures("forked_supervisors")


@dataclass
class Line:
    item: str
    due: date


class Invoice(BaseModel):
    lines: list[Line]

    @field_validator("lines")
    @classmethod
    def _has_some(cls, lines):
        assert lines, "an invoice has a line"
        return lines


def test_the_model_is_held_to_the_output_type_and_the_output_has_it(model):
    good = {"lines": [{"item": "tea", "due": "2030-01-02"}]}
    endpoint = model(['{"lines": [{"item": 5}]}', Call("finish", {"status": "completed", "output": good})])
    result = run("Bill.", intelligence=endpoint.url, output_type=Invoice)
    assert result.unwrap() == Invoice(lines=[Line("tea", date(2030, 1, 2))])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "said", "output"),
    [(list[int], "[1, 2]", [1, 2]), (str, "Hello.", "Hello."), (Literal["a", "b"], "b", "b")],
)
def test_an_output_need_not_be_an_object(model, kind, said, output):
    assert run("Say.", intelligence=model([said]).url, output_type=kind).unwrap() == output


@pytest.mark.parametrize(("status", "then"), [("completed", "unverified"), ("partial", "partial")])
def test_an_output_that_a_validator_refuses_is_never_handed_over(status, then):
    ended = Result(status=status, output={"lines": []}, usage=Usage(), error=None, exit_code=0, run_id="r")
    result = OutputType(Invoice).applied_to(ended)
    assert (result.status, result.output) == (then, None)


def test_a_type_with_no_schema_is_refused():
    with pytest.raises(ConfigError, match="cannot become a JSON Schema"):
        run("Say.", output_type=socket.socket)


def test_inputs_and_attachments_reach_the_model(model, tmp_path):
    (tmp_path / "a.txt").write_text("from a file")
    endpoint = model(["Seen."])
    run("Look.", intelligence=endpoint.url, inputs={"on": date(2030, 1, 2)}, attachments=[tmp_path / "a.txt"])
    sent = json.dumps(endpoint.requests[0].messages)
    assert "2030-01-02" in sent and "from a file" in sent


def test_an_attachment_may_be_given_as_bytes(model):
    endpoint = model(["Seen."])
    run("Look.", intelligence=endpoint.url, attachments={"a.png": b"\x89PNG\r\n\x1a\n\xff"})
    assert "data:image/png;base64,iVBORw0KGgr/" in json.dumps(endpoint.requests[0].messages)


def test_one_workflow_of_a_daemons_config_runs_with_inputs_and_a_local_tool(tmp_path):
    def bill(item: str) -> Invoice:
        return Invoice(lines=[Line(item, date(2030, 1, 2))])

    step = {"kind": "mcp.tool", "server": "local", "tool": "bill", "args": {"item": "{{inputs.item}}"}}
    workflow = giving("{{steps.s1.output}}", "bills", step, inputs={"schema": {"type": "object"}})
    settings = {"workflows": [workflow], "store.file.path": tmp_path}
    result = run(settings=settings, workflow="bills", inputs={"item": "tea"}, tools=[bill], output_type=Invoice)
    assert result.unwrap() == bill("tea")


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"workflow": "none"}, ConfigError, "no workflow is named 'none'"),
        ({"attachments": ["missing.pdf"]}, ConfigError, "missing.pdf: No such file"),
        ({"attachments": "a.pdf"}, TypeError, "must be a list"),
        ({"tools": print}, TypeError, "must be a list"),
        ({"on_request": True}, TypeError, "must be a function"),
        ({"inputs": {"a": object()}}, TypeError, "cannot be sent as JSON"),
    ],
)
def test_a_wrong_argument_is_named(options, error, words):
    with pytest.raises(error, match=words):
        run("Work.", intelligence="http://127.0.0.1:1", **options)


def test_a_fleet_takes_no_callbacks(monkeypatch):
    monkeypatch.setenv("DATABASE_URL", "postgresql://127.0.0.1:1/unused")
    monkeypatch.setenv("OPERATOR_TOKEN", "a-token-for-the-operator")
    with pytest.raises(ConfigError, match="cannot work on a fleet"):
        run(config=Path(__file__).parents[3] / "examples/fleet.yaml", on_event=print)
