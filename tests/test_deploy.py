"""What can be checked of `deploy/` without a cluster or a running systemd."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from tests.support.settings import scratch_folder, settings, write  # noqa: F401

DEPLOY = Path(__file__).parent.parent / "deploy"


@pytest.mark.parametrize("name", ["job", "deployment"])
def test_the_config_in_a_manifest_is_valid(name):
    config_map, *_ = YAML().load_all(DEPLOY / f"kubernetes/{name}.yaml")
    config = settings("-c", write("agentd.yaml", config_map["data"]["agentd.yaml"]), MODEL_KEY="a-secret-value")
    assert bool(config.workflows) == (name == "deployment")


def test_systemd_finds_no_fault_in_the_unit(tmp_path):
    if not shutil.which("systemd-analyze"):
        pytest.skip("needs systemd-analyze")
    unit = tmp_path / "agentd.service"
    unit.write_text((DEPLOY / unit.name).read_text().replace("/opt/agentd/bin", str(Path(sys.executable).parent)))
    checked = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert checked.returncode == 0 and unit.name not in checked.stderr, checked.stderr
