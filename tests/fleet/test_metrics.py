"""What each replica reports, and that the manual's sums give the fleet's figures."""

import httpx2
from prometheus_client.parser import text_string_to_metric_families

from tests.support.command import DIRECT, eventually
from tests.support.durable import chain, on_a_fleet

pytest_plugins = "tests.support.durable"
pytestmark = on_a_fleet


def test_counters_sum_and_each_replica_has_the_fleet_s_gauges(site):
    bank = site.with_bank()
    slow = {"kind": "mcp.tool", "server": "bank", "tool": "pay", "args": {"for": "rent", "takes": 600}}
    workflows = chain("brief"), chain("slow", slow), chain("asks", {"kind": "human", "question": "Now?"})
    site.configure(*workflows, observability={"metrics_addr": "127.0.0.1:0"})
    ports = [replica.wait_for("metrics.listen")["port"] for replica in site.replicas(2)]

    def of_each(name, **labels):
        pages = (httpx2.get(f"http://127.0.0.1:{port}/metrics", **DIRECT).text for port in ports)
        samples = ([it for family in text_string_to_metric_families(page) for it in family.samples] for page in pages)
        return [
            sum(it.value for it in each if it.name == name and labels.items() <= it.labels.items()) for each in samples
        ]

    site.until("completed", *(site.start("brief") for _ in range(4)))
    site.request(site.start("asks"))
    site.start("slow")
    bank.wait_for_calls()
    eventually(lambda: of_each("agentd_unfinished_runs", status="running") == of_each("agentd_open_requests") == [1, 1])
    eventually(lambda: of_each("agentd_replicas") == [2, 2])
    assert sum(of_each("agentd_runs_total", workflow="brief")) == 4
    assert sorted(of_each("agentd_executing_runs")) == [0, 1]
    assert all(of_each("agentd_turn_seconds_total"))
