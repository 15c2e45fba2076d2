"""What PID 1 itself holds in memory, beside its supervisor. It needs `unshare`, and leave to make namespaces."""

import json
import time

from benchmarks.contestants import AGENTD, Contestant
from benchmarks.figures.daemon import YEARLY
from benchmarks.measure import Figure
from benchmarks.process import start

UNSHARE = ["unshare", "--map-root-user", "--pid", "--mount", "--uts", "--net", "--fork", "--mount-proc", "--kill-child"]


def resident_mb(_: Contestant) -> float:
    with start([*UNSHARE, AGENTD.program("agentd"), "--workflows", json.dumps([YEARLY])]) as process:
        while "proc.ready" not in process.stderr:
            process.require(process.running, "did not become ready")
            time.sleep(0.005)
        (init,) = process.tree()[0].children()
        return init.memory_info().rss / 1e6


FIGURES = [Figure("init-memory", "PID 1's own resident memory, in a container", "MB", resident_mb, (), target=None)]
