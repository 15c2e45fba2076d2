"""Downloading artifacts, and searching memory, from the command line."""

import json
from base64 import b64encode
from pathlib import Path

import pytest

from agentd.base.artifacts import LARGEST, Artifact, save
from tests.support.durable import chain
from tests.support.listening import Listening

BYTES = bytes(range(256))
MAKE = chain(
    "make",
    {"kind": "artifact.create", "name": "../a.bin", "content": b64encode(BYTES).decode(), "encoding": "base64"},
    {"kind": "artifact.create", "name": "pay.csv", "content": "ada,1", "sensitive": True},
    {"kind": "memory.set", "key": "vault", "value": "The code is \x1b[2J7421"},
)


@pytest.fixture
def site(tmp_path):
    with Listening(tmp_path) as made:
        yield made


@pytest.mark.slow
def test_an_artifact_is_saved_beside_what_is_there_and_never_over_it(site, tmp_path):
    site.configure(MAKE)
    daemon = site.daemon()
    site.until("completed", run := site.start("make"))
    binary, secret = sorted(site.runs("artifacts", run), key=lambda each: each["name"])
    assert ("sensitive" in site.text("artifacts"), site.text("artifacts", "other")) == (True, "No artifacts.\n")
    daemon.stop()

    (folder := tmp_path / "out").mkdir()
    (folder / "_a.bin").symlink_to(victim := tmp_path / "victim")
    assert site.text("download", binary["id"], "-o", folder) == f"Saved {folder}/_a-2.bin (256 B).\n"
    assert ((folder / "_a-2.bin").read_bytes(), victim.exists()) == (BYTES, False)
    assert "File exists" in site.denial("download", binary["id"], "-o", folder / "_a-2.bin")
    assert site.invoke("download", binary["id"], "-o", "-").stdout_bytes == BYTES
    assert Path(site.runs("download", secret["id"], "-o", folder)["path"]).stat().st_mode & 0o777 == 0o600
    assert site.text("delete-artifact", secret["id"]) == "Deleted pay.csv.\n"
    assert "no artifact has the id" in site.denial("download", secret["id"])

    found = site.agentd.run("memory", "search", "vault", "codes", "-c", site.config).stdout
    assert found == f"vault  (by run {run} of make)\n  The code is \\x1b[2J7421\n"


@pytest.mark.slow
def test_the_largest_comes_whole_over_the_socket_and_a_sensitive_one_only_to_an_operator(site):
    large = {"kind": "artifact.create", "name": "large", "content": "{{inputs.text}}", "sensitive": True}
    site.configure(chain("make", large), interface={"enabled": True})
    site.with_principals(grants=["make"])
    site.daemon()
    site.until("completed", site.start("make", text="x" * LARGEST))
    [made] = site.caller("observer").command("artifact.list")
    assert site.caller("observer").post("artifact.get", id=made["id"]).status_code == 403
    assert site.invoke("download", made["id"], "-o", "-").stdout_bytes == b"x" * LARGEST


@pytest.mark.slow
def test_a_dry_run_shows_what_it_would_keep_and_searches_the_real_memory(site):
    site.configure(MAKE, chain("find", {"kind": "memory.search", "query": "code"}))
    daemon = site.daemon()
    site.until("completed", site.start("make"))
    daemon.stop()
    dry = site.agentd.run("run", "make", "--dry-run", "-c", site.config)
    shown = {each["action"]: each.get("details") for each in dry.events("dry_run.change")}
    assert (shown["keep the artifact pay.csv"], len(site.runs("artifacts"))) == (None, 2), dry
    assert json.loads(site.agentd.run("run", "find", "--dry-run", "-c", site.config).stdout)[0]["key"] == "vault"


@pytest.mark.parametrize("name", ["../../x", "/etc/x", ".bashrc", "-rf", "a\nb", "", "é" * 300 + ".txt"])
def test_a_name_from_another_machine_cannot_leave_the_folder_or_hide(tmp_path, name):
    path = save(tmp_path, Artifact("art-1", name, "text/plain", 1, "r", "2030-01-31T09:00:00.000Z", ""), b"x")
    assert (path.parent, path.name[0] in ".-", path.name.isprintable(), path.read_bytes()) == (
        tmp_path,
        False,
        True,
        b"x",
    )
