"""`agentd runs start --input`."""

import pytest

from tests.support.durable import chain, site

__all__ = ["site"]
pytestmark = pytest.mark.slow


def test_inputs_are_typed_by_the_schema_and_read_from_files(site):
    schema = {"type": "object", "properties": {"n": {"type": "integer"}, "text": {"type": "string"}}}
    site.configure(chain("w", {"kind": "memory.set", "key": "k", "value": 1}) | {"inputs": {"schema": schema}})
    site.daemon()
    (mail := site.agentd.folder / "mail.txt").write_text("Hello.")
    run = site.runs("start", "w", "--input", "n=3", "--input", f"text=@{mail}")["id"]
    site.until("completed", run)
    case = site.runs("export", run)["case"]
    assert (case.get("inputs") or case["payload"], bool(case.get("trusted"))) == ({"n": 3, "text": "Hello."}, False)


def test_the_two_ways_to_give_inputs_do_not_mix(site):
    site.configure(chain("w", {"kind": "memory.set", "key": "k", "value": 1}))
    result = site.invoke("start", "w", "--input", "n=3", "--inputs", '{"m": 1}')
    assert (result.exit_code, "not both" in result.output) == (2, True)
