import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder

ROOT = Path(__file__).parents[1]


@pytest.fixture
def wheel(tmp_path):
    [built] = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    return built


def test_the_wheel_holds_the_package_its_data_and_the_licence_and_nothing_else(wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
    assert {"agentd/py.typed", "agentd/app/demo/report.md"} <= set(names)
    assert any(name.endswith("/LICENSE") for name in names)
    assert all(name.startswith(("agentd/", "agentd_runtime-")) for name in names)


@pytest.mark.slow
def test_the_demo_runs_from_the_wheel_outside_the_checkout(wheel, tmp_path):
    def run(*command):
        return subprocess.check_output(command, cwd=tmp_path, env={"TMPDIR": str(tmp_path)}, text=True)

    home = tmp_path / "venv"
    venv.create(home, symlinks=True)
    python = home / "bin/python"
    run(
        sys.executable,
        "-m",
        "pip",
        "--python",
        python,
        "install",
        "--no-index",
        "--no-deps",
        "--no-compile",
        "--no-cache-dir",
        wheel,
    )
    # This lends our dependencies, but not the editable install: a .pth file does not lead to further ones.
    [packages] = home.glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    assert Path(run(python, "-c", "import agentd; print(agentd.__file__)")).is_relative_to(home)
    assert run(home / "bin/agentd", "demo") == "Wrote summary.md (3 lines).\n"
