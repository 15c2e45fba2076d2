import subprocess
import sys

from agentd.base import wire
from agentd.base.messages import User
from agentd.testing import Hang

EAGER = """
from agentd.base import wire
from agentd.worker.main import main
wire.HEARTBEAT_INTERVAL = 0.01
main()
"""


def test_a_worker_beats_while_it_waits_for_the_model_until_its_time_is_up(model):
    briefing = wire.Briefing((wire.Endpoint(model([Hang()]).url, "m", {}, {}, 600),), None)
    down = wire.encode(briefing) + wire.encode(wire.Ask((User("Hello"),), None, 1))
    up = subprocess.run([sys.executable, "-c", EAGER], input=down, capture_output=True, check=True).stdout
    *beats, outcome = map(wire.UP.decode, up.splitlines())
    assert len(beats) > 1
    assert (set(beats), outcome.status) == ({wire.Heartbeat()}, "deadline")
