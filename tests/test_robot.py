"""The robot as an ordinary process. `tests/guest` boots the same file."""

import re
import shutil
from pathlib import Path

import pytest

from agentd.testing import Call
from tests.support.command import COMMAND
from tests.test_examples import EXAMPLES

pytestmark = pytest.mark.slow


def start_robot(agentd, servers, model_url):
    """Only its ports differ from the example's."""
    config = shutil.copytree(EXAMPLES / "robot", agentd.folder / "robot") / "robot.yaml"
    ports = {port: str(servers.stub("http", port, start=False).port) for port in ("7001", "7002")}
    config.write_text(re.sub("|".join(ports), lambda match: ports[match[0]], config.read_text()))
    path = f"{Path(COMMAND).parent}:{agentd.env['PATH']}"
    return agentd.start("-c", config, "--intelligence", model_url, env={"PATH": path})


def test_the_reflex_brakes_with_the_model_unreachable(agentd, servers):
    nowhere = servers.stub("http", "model", start=False).url.replace("/mcp", "/v1")
    robot = start_robot(agentd, servers, nowhere)
    robot.wait_for("mcp.stderr", server="motors", line="stopped")
    assert robot.stop().code == 0
    assert {end["status"] for end in robot.events("run.end", workflow="reflex")} == {"completed"}
    assert not robot.events("run.end", workflow="planner", status="completed")


def test_the_planner_drives_when_there_is_a_model(agentd, servers, model):
    llm = model([Call("motors__drive", {"to": "dock"}), "On my way."])
    robot = start_robot(agentd, servers, llm.url)
    assert robot.wait_for("run.end", workflow="planner")["status"] == "completed"
    robot.wait_for("mcp.stderr", server="motors", line="driving to the dock")
