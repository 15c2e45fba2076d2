"""`agentd runs start --input`."""

import pytest

from tests.support.durable import chain, site
from tests.support.listening import Listening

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


def test_a_daemon_that_has_never_run_is_left_the_run(site):
    site.configure(chain("w"))
    run = site.runs("start", "w", "--input", "n=3")["id"]
    assert site.statuses() == {run: "queued"}


def test_no_run_is_queued_for_a_job_that_would_never_take_it(site):
    site.configure(chain("w", start="once"))
    assert "a job takes on no runs but its own" in site.denial("start", "w", "--input", "n=3")


def test_a_listener_takes_typed_inputs_but_no_file_that_it_would_trust(tmp_path):
    with Listening(tmp_path) as site:
        site.configure(chain("w") | {"inputs": {"schema": {"properties": {"n": {"type": "integer"}}}}})
        site.listen()
        site.daemon()
        run = site.runs("start", "w", "--input", "n=3", "--endpoint", site.url)["id"]
        site.until("completed", run)
        assert site.runs("export", run)["case"]["payload"] == {"n": 3}
        assert "your own words" in site.denial("start", "w", "--input", f"n=@{site.config}", "--endpoint", site.url)
