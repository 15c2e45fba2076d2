"""Each file in `examples/` runs as its header says."""

import json
from pathlib import Path

EXAMPLES = Path(__file__).parent.parent / "examples"


def test_the_digest_counts_its_runs(agentd):
    first, second = (json.loads(agentd.run("-c", EXAMPLES / "digest.yaml").stdout) for _ in range(2))
    assert first == {"digest": 1, "crops": ["tomato: 412 kg", "pepper: 96 kg"]}
    assert second["digest"] == 2


def test_triage_waits_for_a_person_before_a_refund(agentd, model):
    config = "-c", EXAMPLES / "triage.yaml"
    daemon = agentd.start(*config, "--intelligence", model(["refund"]).url)
    daemon.wait_for("proc.ready")
    agentd.run("runs", "signal", "message", "--payload", '{"text": "I was charged twice."}', *config)
    request = daemon.wait_for("request.open")
    assert "Refund this? I was charged twice." in agentd.run("runs", "pending", *config).stdout
    agentd.run("runs", "approve", request["id"], *config)
    assert daemon.wait_for("run.end")["status"] == "completed"
