"""The official MCP conformance suite's client scenarios, each in a network namespace that holds only loopback.

npm install --prefix DIR @modelcontextprotocol/conformance@0.2.0-alpha.12   # It needs Node 22.
PATH=DIR/node_modules/.bin:$PATH .venv/bin/pytest -m by_hand tests/tools/test_conformance.py
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = [pytest.mark.by_hand, pytest.mark.timeout(600)]
ERAS = "2025-03-26", "2025-11-25", "2026-07-28", "extension"
NOT_OFFERED = "auth/enterprise-managed-authorization", "auth/dpop", "auth/wif-jwt-bearer", "sep-2640-"
"""Extensions that agentd does not have."""
BY_DESIGN = {
    ("2026-07-28", "json-schema-2020-12-preservation"): ["JsonSchema2020_12ClientCompositionKeywordsPreserved"]
}
"""Checks that fail. This one reads the model's copy of a schema, which has no `allOf` at its root."""


def pytest_generate_tests(metafunc):
    is_wanted = metafunc.config.getoption("markexpr") == "by_hand" and shutil.which("conformance")
    listing = subprocess.check_output(["conformance", "list", "--client"], text=True) if is_wanted else ""
    listed = [each for each in re.findall(r"- (\S+) \[(.*)\]", listing) if not each[0].startswith(NOT_OFFERED)]
    metafunc.parametrize(("era", "scenario"), [(era, name) for era in ERAS for name, eras in listed if era in eras])


def test_a_scenario_passes(era, scenario, tmp_path):
    client = shlex.join([sys.executable, "-m", "tests.tools.conformance_client"])
    suite = ["conformance", "client", "--command", client, "--scenario", scenario, "--timeout", "500000"]
    suite += [] if era == "extension" else ["--spec-version", era]
    run = subprocess.run(
        ["unshare", "--net", "--map-root-user", "sh", "-ec", 'ip link set lo up; exec "$@"', "sh", *suite],
        cwd=Path(__file__).parents[2],
        env={"PATH": os.environ["PATH"], "HOME": str(tmp_path)},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    print(run.stdout)
    failing = BY_DESIGN.get((era, scenario), [])
    assert re.search(rf"^Passed: [1-9]\d*/\d+, {len(failing)} failed, 0 warnings", run.stdout, re.MULTILINE)
    assert run.returncode == bool(failing) and all(f"- {check}:" in run.stdout for check in failing)
