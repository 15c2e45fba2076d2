"""Which store a command opens, and what happens when that store is lost."""

import hashlib
import os
import shutil
import signal
from pathlib import Path

import pytest

from agentd.app.loading import load
from agentd.app.machine import launch_under_init, plan_from
from agentd.app.sources import Sources
from tests.support.chains import chain, operate, tool

WAITER = chain("w", "once", {"kind": "wait", "on": "signal", "signal": "go"}, output="{{config.where}}")


def place_of(process):
    return Path(process.wait_for("store.open")["place"])


def layered(agentd, **base):
    """The flags for staging and for production."""
    agentd.config({"workflows": [WAITER], "vars": {"where": "base"}, **base}, "base.yaml")
    for name in ("staging", "prod"):
        agentd.config({"vars": {"where": name}}, f"{name}.yaml")
    return [["-c", "base.yaml", "-c", f"{name}.yaml", "--run-id", "r"] for name in ("staging", "prod")]


def holding_job(agentd, server):
    workflow = chain("w", "once", tool("feed.state.list"), tool("feed.hold") | {"idempotent": True}, output="done")
    return agentd.config({"mcp": {"servers": [server.entry()]}, "workflows": [workflow]})


@pytest.mark.slow
def test_a_run_id_alone_makes_a_job_durable(agentd, servers):
    config = holding_job(agentd, server := servers.feed("http"))
    job = agentd.start("-c", config, "--run-id", "monday")
    server.wait_for_calls(2)
    job.kill()
    server.put("", "release")
    assert agentd.run("-c", config, "--run-id", "monday").stdout == "done\n"
    assert server.called.count("state.list") == 1


@pytest.mark.slow
def test_jobs_with_run_ids_take_turns_at_their_store_and_one_that_waits_can_be_stopped(agentd, servers):
    config = holding_job(agentd, server := servers.feed("http"))
    first = agentd.start("-c", config, "--run-id", "a")
    server.wait_for_calls(2)
    second, third = (agentd.start("-c", config, "--run-id", each) for each in "bc")
    second.wait_for("store.wait"), third.wait_for("store.wait")
    assert third.stop().status == "interrupted"
    server.put("", "release")
    assert [each.finish().stdout for each in (first, second)] == ["done\n", "done\n"]


def test_a_run_id_on_a_memory_store_keeps_nothing(agentd):
    config = agentd.config({"workflows": [chain("w", "once")], "store": {"kind": "memory"}})
    assert not agentd.run("-c", config, "--run-id", "r").events("store.open")


@pytest.mark.parametrize(("lifecycle", "kind"), [({}, "memory"), ({"run_id": "mine"}, "file")])
def test_the_id_that_init_gives_a_boot_asks_for_no_store(agentd, lifecycle, kind):
    sources = Sources([agentd.config({"workflows": [chain("w", "once")], "lifecycle": lifecycle})])
    under_init = launch_under_init(load(sources), plan_from(sources) | {"run_id": "boot"}, lambda loaded: loaded)
    assert under_init.settings.store_kind == load(under_init.sources).settings.store_kind == kind


@pytest.mark.slow
def test_each_layering_has_its_own_store_and_finds_it_again(agentd):
    staging, prod = layered(agentd)
    commands = [["-c", "base.yaml", "--run-id", "r"], staging, prod]
    places = [place_of(agentd.run(*flags)) for flags in commands]
    assert len(set(places)) == 3
    assert agentd.run("runs", "signal", "go", *staging[:4]).code == 0
    assert [agentd.run(*flags).stdout for flags in (prod, staging)] == ["", "staging\n"]


@pytest.mark.slow
def test_a_store_named_for_the_first_file_alone_goes_to_the_next_to_open_it_and_to_no_other(agentd):
    staging, prod = layered(agentd, vars={"where": "staging"})
    alone = ["-c", "base.yaml", "--run-id", "r"]
    old = place_of(agentd.run(*alone))
    (old / "owner").unlink()  # As an earlier version left it.
    adopter = agentd.run(*staging)
    assert place_of(adopter) == old and adopter.events("run.resume") and adopter.events("config.warning")
    others = agentd.run(*prod), agentd.run(*alone)
    assert len({old, *map(place_of, others)}) == 3
    assert all(str(old) in each.events("config.warning")[0]["problem"] for each in others)
    assert not agentd.run(*prod).events("config.warning")
    assert place_of(agentd.run(*staging)) == old


@pytest.mark.slow
@pytest.mark.parametrize("named", [{"agent": {"name": "shop"}}, {"store": {"file": {"path": "state"}}}])
def test_a_store_that_the_base_names_refuses_another_layer_in_place_of_its_own(agentd, named):
    staging, prod = layered(agentd, **named)
    assert agentd.run(*staging).status == "waiting"
    refused = agentd.run(*prod[:4], "--run-id", "other")
    assert refused.code == 2 and "used with staging.yaml" in refused.stderr
    agentd.config(named, "prod.yaml")
    assert agentd.run(*prod[:4], "--run-id", "other").status == "waiting"


def test_one_file_names_its_store_as_it_always_has(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    (path := tmp_path / "my agent.yaml").write_text(
        "workflows: [{name: w, steps: {s: {kind: once}, f: {kind: finish, depends_on: s}}}]"
    )
    assert load(Sources([path])).name == f"my-agent-{hashlib.sha256(bytes(path)).hexdigest()[:8]}"


@pytest.mark.parametrize("loss", ["deleted", "replaced"])
def test_a_daemon_whose_store_is_lost_stops_and_accepts_nothing(agentd, loss):
    config = agentd.config({"workflows": [chain("w", {"kind": "schedule", "every": "100ms"})]})
    (daemon := agentd.start("-c", config)).wait_for("run.end")
    place = place_of(daemon)
    if loss == "deleted":
        shutil.rmtree(place)
    else:
        Path(shutil.copy(place / "journal.db", place / "backup")).replace(place / "journal.db")
    assert daemon.finish().code == 1
    assert "was deleted, moved or emptied" in daemon.events("proc.exit")[0]["error"]


def test_an_empty_journal_is_refused_until_it_is_deleted(agentd):
    config = agentd.config({"workflows": [chain("w", "once")]})
    database = place_of(agentd.run("-c", config, "--run-id", "r")) / "journal.db"
    database.write_bytes(b"")
    refused = agentd.run("-c", config, "--run-id", "r")
    assert (refused.code, database.stat().st_size) == (2, 0)
    assert "has 0 bytes" in refused.stderr and "has 0 bytes" in agentd.run("runs", "list", "-c", config).stderr
    database.unlink()
    assert agentd.run("-c", config, "--run-id", "r").code == 0


def test_a_sighup_while_the_settings_are_read_is_a_reload_once_it_is_ready(agentd):
    os.mkfifo(fifo := agentd.folder / "slow.env")
    daemon = agentd.start("-c", config := agentd.config({"workflows": [chain("w", "manual")]}), "--env", fifo)
    with fifo.open("w"):  # It opens once agentd has come that far.
        daemon.signal(signal.SIGHUP)
    daemon.wait_for("config.reload.invalid")  # A pipe cannot be read again.
    assert operate(agentd, config, "start", "w")
