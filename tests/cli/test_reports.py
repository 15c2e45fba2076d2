"""The filters of `agentd runs list`, and `agentd runs usage`."""

from types import SimpleNamespace

import click
import pytest

from agentd.base.events import Record, StepEnded
from agentd.cli import run_views
from agentd.journal.folder import Folder
from agentd.runtime.access import Denied
from agentd.runtime.control import ops
from agentd.runtime.control import socket as control_socket
from agentd.runtime.runs.views import UsageInfo
from agentd.testing import Call
from tests.support.command import eventually
from tests.support.durable import agent, chain, playing, wait

pytest_plugins = "tests.support.durable"


@pytest.mark.slow
def test_filters_and_usage_answer_alike_with_and_without_a_supervisor(site):
    def listed(*filters):
        return {run["id"] for run in site.runs("list", *filters)}

    def check():
        assert listed("--since", "12h", "--status", "unsuccessful") == {cancelled}
        assert listed("--search", "INVOICE 17") == {completed}
        assert listed("--since", "0s") == listed("--since", "2999-01-31") == {waiting}
        [total] = site.runs("usage", "--since", "7d")
        assert (total["name"], total["calls"], total["unpriced_calls"], total["cost"]) == ("asks", 1, 1, None)
        assert site.text("usage", "--by", "day").endswith("unknown\n")
        assert site.text("usage", "--since", "0s") == "No model calls.\n"

    site.with_model(["Done."])
    site.configure(chain("asks", agent("Go.")), chain("waits", wait("go")))
    daemon = site.daemon()
    completed, cancelled, waiting = site.start("asks", about="invoice 17"), site.start("waits"), site.start("waits")
    site.until("completed", completed)
    site.runs("cancel", cancelled)
    site.until("cancelled", cancelled)
    check()
    with pytest.raises(Denied, match="Choose from: unsuccessful, queued"):
        control_socket.request(Folder(site.store).connect(), "run.list", {"status": "faild"}, "me")
    with pytest.raises(Denied, match="not a duration"):
        control_socket.request(Folder(site.store).connect(), "run.usage", {"since": "yesterday"}, "me")
    daemon.stop()
    check()


@pytest.mark.slow
def test_a_running_run_shows_its_totals_so_far(site):
    bank = site.with_bank()
    site.with_model(playing(pay=[Call("bank__pay", {"for": "rent", "hold": "rent"})]))
    site.configure(chain("pays", agent("pay")))
    site.daemon()
    site.start("pays")
    eventually(lambda: bank.keys_of("rent"))
    [run], [total] = site.runs("list", "--status", "running"), site.runs("usage")
    assert run["input_tokens"] == total["input_tokens"] > 0
    bank.release("rent")


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (("list", "--status", "faild"), "'unsuccessful', 'queued'"),
        (("list", "--since", "yesterday"), "not a duration"),
        (("list", "--since", "2027-13-01"), "not a time"),
        (("usage", "--by", "week"), "'workflow', 'model', 'day'"),
    ],
)
def test_a_wrong_filter_is_refused(site, arguments, said):
    assert said in site.denial(*arguments)


def test_usage_shows_an_unknown_cost_as_unknown_and_a_name_as_text(capsys):
    run_views.usage([UsageInfo("big", 2, 0, 1000, 20, 0, 1.25), UsageInfo("\x1b]0;x\x07\nlocal", 1, 1, 5, 5, 0, None)])
    _, priced, unpriced, total = capsys.readouterr().out.splitlines()
    assert priced.endswith(" 1.25") and unpriced.endswith("  unknown") and unpriced.isprintable()
    assert total.split() == ["TOTAL", "3", "1,005", "25", "0", "1.25", "+", "unknown"]


def test_a_followed_run_keeps_its_columns_from_one_batch_to_the_next(capsys):
    with click.Context(click.Command("show")):
        for key in "a-step-with-a-long-name", "short":
            run_views.timeline(ops.RunRecords(SimpleNamespace(id="run"), [Record(0, StepEnded(key, "completed"))]))
    first, second = capsys.readouterr().out.splitlines()
    assert first.index("completed") == second.index("completed")
