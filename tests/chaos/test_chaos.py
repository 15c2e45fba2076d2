import pytest

from tests.chaos.subject import FAULTS
from tests.chaos.trial import stay_flat, take_faults

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]


def test_faults_lose_nothing_and_repeat_no_unsafe_call(tmp_path):
    done, endings = take_faults(tmp_path, 40, seed=1)
    assert len(done) == len(FAULTS)
    assert endings["order: paid"] and endings["turn: paid"]


def test_memory_descriptors_and_processes_stay_flat(tmp_path):
    stay_flat(tmp_path, 1000)
