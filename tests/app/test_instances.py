"""Which store a command finds, when a flag or a variable placed it."""

import os
from pathlib import Path

import pytest

from agentd.app import instances
from agentd.app.instances import Registration, all_instances, named
from agentd.app.operating import Local
from agentd.app.sources import Sources
from agentd.config.origin import Origin, sourced
from agentd.runtime.access import Denied
from agentd.runtime.control import ops
from tests.support.settings import loaded, scratch_folder, write  # noqa: F401

CONFIG = "workflows: [{name: w, steps: {a: {kind: manual}, b: {kind: finish, depends_on: a}}}]"


@pytest.fixture(autouse=True)
def machine(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.setattr(instances, "SYSTEM_STATE", tmp_path / "var")
    write(tmp_path / "agentd.yaml", CONFIG)


def has_run(*flags):
    """Leaves what a supervisor that has ended does."""
    Registration(loaded("-c", "agentd.yaml", *flags), is_detached=False).note_exit("drained", 0, "")


def stores_after_a_start(**overrides):
    Local(Sources([Path("agentd.yaml")], overrides=sourced(overrides, Origin()))).execute(ops.StartRun("w"))
    return [str(path.parent) for path in Path().rglob("journal.db")]


def test_a_run_is_queued_in_the_store_of_a_system_service_even_while_that_is_stopped(monkeypatch):
    has_run("--store.file.path", "var/agentd")
    monkeypatch.setenv("XDG_STATE_HOME", str(Path("another-users").absolute()))
    assert stores_after_a_start() == ["var/agentd"]


def test_a_flag_of_the_command_itself_wins():
    has_run("--store.file.path", "var/agentd")
    assert stores_after_a_start(store={"file": {"path": "mine"}}) == ["mine"]


def test_a_store_that_a_flag_once_named_is_not_used_again():
    has_run("--store.file.path", "scratch")
    [store] = stores_after_a_start()
    assert store.startswith("state/agentd/agentd-")


def test_of_two_services_with_one_config_neither_is_guessed():
    has_run("--store.file.path", "var/agentd-a")
    has_run("--store.file.path", "var/agentd-b")
    with pytest.raises(Denied, match=r"2 instances have these settings\. Give --store\.file\.path"):
        stores_after_a_start()


def test_a_user_who_may_not_read_the_services_store_is_not_given_a_second(monkeypatch):
    Path("var/agentd").mkdir(parents=True)
    monkeypatch.setattr(os, "access", lambda *_: False)  # Root may read anything.
    with pytest.raises(Denied, match="Use sudo"):
        stores_after_a_start()


def test_a_name_that_two_instances_have_is_refused():
    has_run("--agent.name", "twin", "--store.file.path", "one")
    has_run("--agent.name", "twin", "--store.file.path", "two")
    with pytest.raises(Denied, match="2 instances are named 'twin'"):
        named("twin")


def test_jobs_with_scratch_stores_and_broken_records_are_not_listed():
    has_run("--store.file.path", "scratch", "--lifecycle.run_until", "idle")
    write("state/agentd/broken/instance.json", "{")
    assert all_instances() == []
