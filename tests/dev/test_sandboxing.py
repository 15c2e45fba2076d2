"""`agentd dev --sandbox`, and `agentd dev` inside a sandbox."""

import json

import pytest

from tests.support.command import free_port
from tests.support.dev import bare_client, daemons_under, leaving_no_daemon
from tests.support.sandboxes import calling, needs_sandbox, web_decoy

pytestmark = needs_sandbox


def shell(script, **more):
    return {"raw": True, "command": "sh", "args": ["-c", script], "mode": "foreground-raw", **more}


@pytest.fixture(autouse=True)
def project(agentd):
    (agentd.folder / "project").mkdir()
    with leaving_no_daemon(agentd.folder):
        yield agentd.folder / "project"


@pytest.mark.slow
def test_a_process_gets_the_root_and_what_the_flags_add(agentd):
    for name in ("granted", "other"):
        (agentd.folder / name).write_text(name)
    with web_decoy("127.0.0.2") as listed, web_decoy("127.0.0.3") as unlisted:
        hosts = f"localhost:{free_port()},{listed.url.removeprefix('http://')}"
        with bare_client(agentd, "dev", "--root=project", "--sandbox", "--read=granted", f"--network={hosts}") as use:
            script = f"echo new >new; cat new ../granted ../other; curl -sfp {listed.url} {unlisted.url}"
            result = use("run", **shell(script))
    assert result["stdout"] == "new\ngranteddecoy"
    assert "other: Permission denied" in result["stderr"]
    assert "is not among the hosts of its network" in result["stderr"]


@pytest.mark.slow
def test_a_sandboxed_client_cannot_restart_a_process_that_has_no_sandbox(agentd):
    with bare_client(agentd, "dev") as free, bare_client(agentd, "dev", "--root=project", "--sandbox") as held:
        free("run", **shell("true", id="free", path="project"))
        held("run", **shell("true", id="held"))
        assert "No process has the id" in held("proc", action="restart", process_id="free")["error"]
        assert held("proc", action="restart", process_id="held")["success"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "how", [{"args": ["dev", "--root=project", "--sandbox"]}, {"sandbox": {"write": "project"}}], ids=["flag", "inside"]
)
def test_the_supervisors_secrets_are_hidden_from_a_process(agentd, project, how):
    (project / "variables").write_text("DECOY=1")
    (project / "plain").write_text("plain")
    server = {"name": "dev", "command": "agentd", "args": ["dev", "--root=project"], **how}
    settings = {"mcp": {"servers": [server]}, "workflows": calling("dev", "run", shell("cat plain variables"))}
    run = agentd.run("-c", agentd.config(settings), "--env", "project/variables")
    assert json.loads(run.stdout)["stdout"] == "plain", run
    assert "cannot add, remove or rename entries" in run.stderr
    assert daemons_under(agentd.folder) == []


@pytest.mark.parametrize(
    ("flags", "problem"),
    [(["--network=any"], "do nothing without --sandbox"), (["--sandbox", "--network=a/b"], "'a/b' is not a host")],
)
def test_bad_flags_are_refused(agentd, flags, problem):
    run = agentd.run("dev", *flags)
    assert (run.code != 0, problem in run.stderr) == (True, True)
