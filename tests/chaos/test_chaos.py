import pytest

from tests.chaos.faults import WEIGHTS
from tests.chaos.fleet import FLEET_WEIGHTS
from tests.chaos.trial import stay_flat, take_faults

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]


def test_faults_lose_nothing_repeat_no_unsafe_call_and_leave_nothing_unannounced(tmp_path):
    done, endings, told = take_faults(tmp_path, 20, seed=1)
    assert len(done) == len(WEIGHTS)
    assert told["failures announced"] and told["requests announced"] and told["messages that the channel refused"]
    assert endings["order: paid"] and endings["turn: paid"]


def test_a_fleet_keeps_the_same_promises_while_its_replicas_and_services_fail(tmp_path):
    done, endings, told = take_faults(tmp_path, len(FLEET_WEIGHTS) - 2, seed=1, on_a_fleet=True)
    assert done["freeze_replica"] and done["restart_postgres"] and done["wipe_temporal"]
    assert told["crashes announced"] and told["requests announced"]
    assert endings["order: paid"] and endings["turn: paid"]


def test_memory_descriptors_and_processes_stay_flat(tmp_path):
    stay_flat(tmp_path, 1000)
