"""`examples/refunds.py`, under uvicorn, over HTTP."""

import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx2
import pytest

from agentd.testing import Call
from tests.support.command import PATIENCE, eventually, free_port

EXAMPLES = Path(__file__).parents[3] / "examples"


@contextmanager
def serving(agentd, endpoint):
    port = free_port()
    uvicorn = [sys.executable, "-B", "-m", "uvicorn", "refunds:app", "--app-dir", EXAMPLES, "--port", str(port)]
    env = agentd.env | {"AGENTD_INTELLIGENCE": endpoint.url}
    with (
        subprocess.Popen(uvicorn, cwd=agentd.folder, env=env) as server,
        httpx2.Client(base_url=f"http://127.0.0.1:{port}", timeout=PATIENCE, trust_env=False) as http,
    ):

        def is_up():
            with suppress(httpx2.ConnectError):
                return http.get("/openapi.json").is_success

        try:
            eventually(is_up)
            yield http
        finally:
            server.terminate()


def resolving(request):
    cents = int(re.search(r"Refunded (\d+)", request.results[0])[1])
    return Call("finish", {"status": "completed", "output": {"reply": "Sorry.", "refunded_cents": cents}})


@pytest.mark.slow
def test_a_refund_waits_across_a_restart_and_is_paid_as_it_was_corrected(agentd, model):
    refund = Call("local__refund", {"order": 17, "cents": 4200})
    endpoint = model([Call("local__find_order", {"order": 17}), refund, resolving])
    with serving(agentd, endpoint) as http:
        ticket = http.post("/tickets", json={"message": "Order 17 came broken."}).json()
    [(request, arguments)] = ticket["requests"].items()
    assert (ticket["status"], arguments) == ("waiting", {"order": 17, "cents": 4200})
    assert "came broken" in str(endpoint.requests[0].messages) and '"paid":4200' in endpoint.requests[1].results[0]
    with serving(agentd, endpoint) as http:
        path, verdict = f"/tickets/{ticket['id']}/requests/{request}", {"approve": True, "cents": 1500}
        with ThreadPoolExecutor() as clicks:
            first, again = clicks.map(lambda _: http.post(path, json=verdict).json(), range(2))
    assert first == again
    assert (first["status"], first["resolution"]) == ("completed", {"reply": "Sorry.", "refunded_cents": 1500})
    assert len(endpoint.requests) == 3
