import json
import os
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder

from agentd.app.scaffold import TEMPLATES
from tests.support.command import PATIENCE, eventually

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    [built] = WheelBuilder(str(ROOT)).build(directory=str(tmp_path_factory.mktemp("wheel")), versions=["standard"])
    return built


def test_the_wheel_holds_the_package_its_data_and_the_licence_and_nothing_else(wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
    assert {"agentd/py.typed", "agentd/app/demo/report.md"} <= set(names)
    assert any(name.endswith("/LICENSE") for name in names)
    assert all(name.startswith(("agentd/", "agentd_runtime-")) for name in names)


@pytest.fixture(scope="module")
def installed(wheel, tmp_path_factory):
    """The `agentd` command of a new environment that has the wheel."""
    home = tmp_path_factory.mktemp("venv")
    venv.create(home, symlinks=True)
    python = home / "bin/python"
    pip = [sys.executable, "-m", "pip", "--python", python, "install", "--no-index", "--no-deps", "--no-cache-dir"]
    subprocess.run([*pip, "--quiet", "--no-compile", wheel], check=True, env={"TMPDIR": str(home)})
    # This lends our dependencies, but not the editable install: a .pth file does not lead to further ones.
    [packages] = home.glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    found = subprocess.check_output(
        [python, "-c", "import agentd; print(agentd.__file__)"], cwd=home, env={}, text=True
    )
    assert Path(found).is_relative_to(home)
    return home / "bin/agentd"


@pytest.mark.slow
def test_the_demo_runs_from_the_wheel_outside_the_checkout(installed, tmp_path):
    env = {"TMPDIR": str(tmp_path)}
    said = subprocess.check_output([installed, "demo"], cwd=tmp_path, env=env, stdin=subprocess.DEVNULL, text=True)
    assert said == "Wrote summary.md (3 lines).\n"


RESULTS = {
    "job": "Saved the summary as summaries/",
    "nightly": "The disk is ",
    "webhook": "Thank you for your message.",
    "inbox": "Filed first.txt in done/.",
    "chat": "There are no notes yet.",
    "coding": "I have fixed it.",
}


@pytest.mark.slow
@pytest.mark.parametrize("template", TEMPLATES)
def test_a_new_project_runs_from_the_wheel_with_no_key(installed, tmp_path, template):
    def agentd(*arguments, cwd=tmp_path / "mine"):
        # A sandbox may read the installations on `PATH`, and so the dependencies that we lend.
        env = {"HOME": str(tmp_path), "PATH": f"{os.defpath}:{Path(sys.executable).parent}"}
        options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True, "timeout": PATIENCE}
        ran = subprocess.run([installed, *arguments], cwd=cwd, env=env, **options)
        assert ran.returncode == 0, ran.stdout + ran.stderr
        return ran.stdout

    def listed():
        [row] = json.loads(agentd("ps", "--json", cwd=tmp_path))
        return row

    steps = json.loads(agentd("new", "mine", "--template", template, "--json", cwd=tmp_path))["steps"]
    [run] = (step.split()[1:] for step in steps if step.startswith("agentd run "))
    assert json.loads(agentd("doctor", "--json"))["ok"]
    agentd("start")
    try:
        if template in ("job", "coding"):  # It runs to its end.
            assert eventually(lambda: not (row := listed())["pid"] and row)["state"] == "stopped"
        else:
            assert listed()["state"] == "running"
        assert RESULTS[template] in agentd(*run)
        assert " ready\n" in agentd("logs")
    finally:
        agentd("stop")
    assert ((row := listed())["state"], row["overview"]["last"]["status"]) == ("stopped", "completed")
