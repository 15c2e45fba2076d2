"""`agentd store copy`, and reading the copy with no supervisor."""

import json
import secrets
from pathlib import Path

import pytest
from click.testing import CliRunner

from agentd.cli.store import command
from agentd.journal.folder import Folder
from tests.support.durable import chain, wait
from tests.support.postgres import shared_postgres

pytest_plugins = "tests.support.durable"
STATE_SERVER = Path(__file__).parents[2] / "examples" / "state_server.py"
ONE_STEP_JOB = {"name": "w", "steps": {"go": {"kind": "once"}, "end": {"kind": "finish", "depends_on": ["go"]}}}


def config_beside(site, name, **settings):
    path = site.config.with_name(f"{name}.json")
    path.write_text(json.dumps(site.settings | settings))
    return path


def in_folder(site, name):
    return {"file": {"path": str(site.config.with_name(name))}}


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["postgres", "mcp"])
def test_a_waiting_run_is_copied_there_and_back_and_then_finishes(site, request, kind):
    site.configure(chain("w", wait("go")), agent={"name": f"test{secrets.token_hex(4)}"})
    daemon = site.daemon()
    site.until("waiting", run := site.start("w"))
    daemon.stop()
    if kind == "postgres":
        site.agentd.env["DATABASE_URL"] = shared_postgres(request).url
        there = config_beside(site, "there", store={"postgres": {"url": "{{secret:DATABASE_URL}}"}})
    else:
        server = {"name": "state", "command": "agentd", "args": ["serve", "mcp", str(STATE_SERVER)]}
        there = config_beside(site, "there", store={"mcp": {"server": "state"}}, mcp={"servers": [server]})

    copied = site.agentd.run("store", "copy", "-c", site.config, "--to", there)
    assert copied.code == 0 and "with 1 run." in copied.stdout, copied
    listed = site.agentd.run("runs", "list", "--status", "waiting", "--json", "-c", there)
    assert [each["id"] for each in json.loads(listed.stdout)] == [run]
    assert site.agentd.run("runs", "usage", "-c", there).stdout == "No model calls.\n"
    assert "already holds an instance" in site.agentd.run("store", "copy", "-c", site.config, "--to", there).stderr

    site.configure(store=in_folder(site, "back"))
    (daemon := site.agentd.start("-c", there)).wait_for("proc.ready")
    assert "in use by a supervisor" in site.agentd.run("store", "copy", "-c", there, "--to", site.config).stderr
    daemon.stop()
    assert site.agentd.run("store", "copy", "-c", there, "--to", site.config).code == 0

    site.daemon()
    site.runs("signal", "go")
    site.until("completed", run)


def test_a_copy_that_could_lose_or_overwrite_anything_is_refused(site):
    def copy(source, target):
        return CliRunner().invoke(command, ["copy", "-c", str(source), "--to", str(target)], catch_exceptions=False)

    site.configure(chain("w", wait("go")))
    new = config_beside(site, "new", store=in_folder(site, "new"))
    memory = config_beside(site, "memory", store={"kind": "memory"})
    assert "there is no store" in copy(site.config, new).stderr
    site.start("w")
    assert "is memory" in copy(site.config, memory).stderr
    assert "is memory" in copy(memory, new).stderr
    assert "the same store" in copy(site.config, site.config).stderr
    for folder in (Folder(site.store), Folder(site.config.with_name("new"))):
        folder.create()
        with folder.lock("a supervisor"):
            assert "in use by a supervisor" in copy(site.config, new).stderr
    assert copy(site.config, new).exit_code == 0
    again = copy(site.config, new)
    assert again.exit_code == 1 and "already holds an instance" in again.stderr


@pytest.mark.slow
def test_the_store_that_a_run_id_made_is_copied(agentd):
    job = {"workflows": [chain("w", wait("go"), start="once")]}
    old, new = agentd.config(job, "old.yaml"), agentd.config(job | {"store": {"file": {"path": "new"}}}, "new.yaml")
    assert agentd.run("-c", old, "--run-id", "r").status == "waiting"
    assert "with 1 run" in agentd.run("store", "copy", "-c", old, "--to", new).stdout
    assert agentd.run("-c", new, "--run-id", "r").events("run.resume")


@pytest.mark.slow
def test_two_projects_whose_files_have_one_name_do_not_share_a_schema(site, request, tmp_path):
    site.agentd.env["DATABASE_URL"] = shared_postgres(request).url
    stem = f"test{secrets.token_hex(4)}"
    settings = {"store": {"postgres": {"url": "{{secret:DATABASE_URL}}"}}, "workflows": [ONE_STEP_JOB]}

    def run_in(project, **more):
        (path := tmp_path / project / f"{stem}.json").parent.mkdir(exist_ok=True)
        path.write_text(json.dumps(settings | more))
        return site.agentd.run("-c", path)

    assert run_in("billing").code == run_in("billing").code == 0
    refused = run_in("support")
    assert refused.code == 2 and f"Set agent.name: to {stem} if this is the same agent" in refused.stderr
    assert run_in("support", agent={"name": stem}).code == 0
