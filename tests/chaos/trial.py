"""The two trials: one of faults, and one of a long life."""

import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from random import Random

from tests.chaos.audit import audit_calls, audit_messages, saved_requests
from tests.chaos.faults import WEIGHTS, Faults
from tests.chaos.fleet import FLEET_WEIGHTS, FleetFaults, FleetTarget
from tests.chaos.subject import LOOPS, QUICK, Machine, Subject
from tests.chaos.traffic import Traffic
from tests.support.command import eventually
from tests.support.durable import chain
from tests.support.listening import answer_of

_SETTLING = 300
_SAMPLES = 10
_REPORT_EVERY = 100
_ON_ONE_MACHINE = Machine, Faults, WEIGHTS
_ON_A_FLEET = FleetTarget, FleetFaults, FLEET_WEIGHTS


def take_faults(folder, count, seed, on_a_fleet=False):
    """Returns what was done, how the runs ended and what a person was told, each by count."""
    random, done = Random(seed), Counter()
    new_target, new_faults, weights = _ON_A_FLEET if on_a_fleet else _ON_ONE_MACHINE
    with new_target(folder) as target, _logs_kept(target):
        target.boot()
        with Traffic(target) as traffic:
            faults, each_once = new_faults(target, random), list(weights)
            while done.total() < count:
                time.sleep(random.uniform(0, 0.4))
                fault = each_once[0] if each_once else random.choices(list(weights), weights.values())[0]
                if fault(faults) is not False:
                    done[fault.__name__] += 1
                    each_once = each_once[1:]
                    if done.total() % _REPORT_EVERY == 0:
                        print(f"{done.total():,} of {count:,} faults", file=sys.stderr)
            faults.outlast()
            traffic.stop_sending()
            me, loops = target.caller(), [each["name"] for each in LOOPS]
            eventually(lambda: target.has_seen(traffic.news), _SETTLING)
            eventually(lambda: all(run["workflow"] in loops for run in _unfinished(me)), _SETTLING)
            _see_a_new_run_complete(me, loops)
        endings, requests = audit_calls(target, me, traffic), saved_requests(me)
        _stop_with_all_sent(target)
        told = audit_messages(target, requests, faults.crashes(done))
        assert not [event for life in target.lives for event in life.events("proc.error")]
    return done, endings, told


@contextmanager
def _logs_kept(target):
    try:
        yield
    finally:
        for life in target.lives:
            (target.agentd.folder / f"{life.pid}.log").write_text(life.stderr)


def _see_a_new_run_complete(me, loops):
    """By count, since a new run is not the first in a list once the clock has been set back."""

    def completed(loop):
        return len(me.command("run.list", workflow=loop, status="completed", limit=0))

    before = {loop: completed(loop) for loop in loops}
    eventually(lambda: all(completed(loop) > before[loop] for loop in loops), _SETTLING)


def _unfinished(me):
    return [run for run in me.command("run.list", limit=0) if not run["ended"]]


def _stop_with_all_sent(target):
    """A daemon that stops sends what a storm has held back. What it has no time for, the next one sends."""
    for _ in range(10):
        if not target.stop().events("notify.unsent"):
            return
        target.boot()
    raise AssertionError("the outbox never emptied")


def stay_flat(folder, runs):
    """One in ten is an agent's turn. Returns the supervisor's MiB, descriptors and descendants as it goes."""
    with Subject(folder) as subject, ThreadPoolExecutor(4) as pool:
        subject.configure(QUICK, chain("idle"))
        subject.boot()
        me, samples, step = subject.caller(), [], runs // _SAMPLES

        def send(number):
            if number % 10:
                me.http.post(f"{subject.hooks}/quick", json={"id": str(number)}).raise_for_status()
            else:
                assert answer_of(me.say(f"look {number}", contextId=str(number // 50))) == "paid"

        for first in range(0, runs, step):
            list(pool.map(send, range(first, first + step)))
            eventually(lambda: not any(me.command("status")["runs"].values()), _SETTLING)
            process = subject.supervisor
            eventually(lambda process=process: len(process.children(recursive=True)) == 2)  # The keeper and a server.
            samples.append(
                (process.memory_info().rss / 2**20, process.num_fds(), len(process.children(recursive=True)))
            )
        assert len(me.command("run.list", limit=0, status="completed")) == runs
    (memory, descriptors, _), (last_memory, last_descriptors, _) = samples[_SAMPLES // 2 - 1], samples[-1]
    assert last_descriptors <= descriptors + 8 and last_memory <= memory + 8, samples
    return samples
