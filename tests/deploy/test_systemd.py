"""What can be checked of the systemd units without a running systemd."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from agentd.app.unit import unit_for, variables_left_behind
from agentd.base.errors import ConfigError
from tests.support.settings import loaded, scratch_folder, write  # noqa: F401

DEPLOY = Path(__file__).parents[2] / "deploy"


def verify(unit, text):
    if not shutil.which("systemd-analyze"):
        pytest.skip("needs systemd-analyze")
    unit.write_text(text)
    checked = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert checked.returncode == 0 and unit.name not in checked.stderr, checked.stderr


def test_systemd_finds_no_fault_in_the_unit(tmp_path):
    shipped = (DEPLOY / "agentd.service").read_text()
    verify(tmp_path / "agentd.service", shipped.replace("/opt/agentd/bin", str(Path(sys.executable).parent)))


def config_with(start):
    return f"workflows: [{{name: w, steps: {{a: {{kind: {start}}}, b: {{kind: finish, depends_on: a}}}}}}]"


@pytest.mark.parametrize(
    ("start", "is_users", "lines"),
    [
        ("manual", False, {"Type=exec", "Restart=on-failure", "WantedBy=multi-user.target", "TimeoutStopSec=40"}),
        ("manual", True, {"Type=exec", "WantedBy=default.target"}),
        ("once", False, {"Type=oneshot"}),
    ],
)
def test_systemd_finds_no_fault_in_a_printed_unit(tmp_path, start, is_users, lines):
    unit = unit_for(loaded("-c", write('50% "of" $HOME\\.yaml', config_with(start))), is_users=is_users)
    assert lines <= set(unit.splitlines()) and ("\nUser=" in unit) != is_users
    assert f' -c "{Path.cwd()}/50%% \\"of\\" $$HOME\\\\.yaml"\n' in unit
    verify(tmp_path / "printed.service", unit)


def test_a_path_cannot_add_a_line_to_a_unit():
    with pytest.raises(ConfigError, match="a unit cannot hold"):
        unit_for(loaded("-c", write("a\nUser=root.yaml", config_with("manual"))), is_users=False)


def test_a_unit_holds_no_secret_and_those_of_the_shell_are_named(monkeypatch):
    secret = "a-secret-value"
    config = write("agentd.yaml", config_with("manual") + '\nintelligence: {token: "{{secret:MODEL_KEY}}"}')
    whole = loaded("-c", config, MODEL_KEY=secret)
    monkeypatch.setattr(os, "environ", {"MODEL_KEY": secret, "AGENTD_MODEL": "large", "EDITOR": "vi"})
    assert variables_left_behind(whole) == ["AGENTD_MODEL", "MODEL_KEY"]
    assert secret not in unit_for(whole, is_users=False)
