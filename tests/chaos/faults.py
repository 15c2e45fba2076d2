"""Each fault that can be done to the target. One that returns `False` found nothing to hit, and does not count."""

import resource
import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import count

import psutil

from agentd.testing import Raw
from tests.support.command import eventually
from tests.support.models import error

_PATIENCE = 300
_HALF = 'data: {"choices": [{"delta": {"content": "half an ans"}}]}\n\n'
_OFFSETS = -6 * 3600, -90, 0, 90, 6 * 3600
"""A step just before a kill looks like downtime, so none is long enough to expire a request."""


class Faults:
    """Some faults last. Those stand until agentd has met them, while others come and go."""

    def __init__(self, target, random):
        self._target = target
        self._random = random
        self._pool = ThreadPoolExecutor(16)
        self._lasting = {}
        self._offset = 0
        self._wires = count()
        self._is_over = threading.Event()
        target.callback(self._pool.shutdown)  # Or a trial that failed would mend a fault, and leave a server running.
        target.callback(self._is_over.set)

    def outlast(self, *victims):
        """Waits until the lasting faults are over: those of these victims, or else all."""
        for victim in victims or list(self._lasting):
            if victim in self._lasting:
                self._lasting.pop(victim).result()

    def crashes(self, done):
        """What a person must be told of the faults that were done, by title."""
        return Counter({"started again after a crash": done["kill_supervisor"]})

    def kill_supervisor(self):
        self.outlast("feed", "wire")  # A restart would mend what agentd must find for itself.
        survivors = self._target.supervisor.children(recursive=True)
        self._target.clock.clean_up_after(self._target.lives[-1].kill().pid)
        eventually(lambda: not any(map(_is_alive, survivors)))
        self._target.boot()

    def kill_worker(self):
        with suppress(psutil.Error, IndexError):
            keepers = [keeper for supervisor in self._supervisors() for keeper in supervisor.children()]
            workers = [each for keeper in keepers for each in keeper.children()]
            self._random.choice([each for each in workers if not _is_feed(each)]).kill()
            return True
        return False

    def kill_remote_server(self):
        return self._is_free("bank") and self._target.bank.restart()

    def kill_child_server(self):
        return self._is_free("feed") and bool(self._signal_feed(signal.SIGKILL))

    def drop_stream(self):
        return self._spoil(Raw(_HALF, headers={"content-type": "text/event-stream"}, drop=True))

    def limit_rate(self):
        return self._spoil(error(429, **{"retry-after": "0"}))

    def fill_disk(self):
        supervisor = self._target.supervisor
        usual = supervisor.rlimit(resource.RLIMIT_FSIZE)
        supervisor.rlimit(resource.RLIMIT_FSIZE, (1, usual[1]))
        time.sleep(self._random.uniform(0.1, 0.6))
        supervisor.rlimit(resource.RLIMIT_FSIZE, usual)

    def step_clock(self):
        life = self._target.lives[-1]
        seen = len(life.events("clock.step"))
        self._offset = self._random.choice([each for each in _OFFSETS if each != self._offset])
        self._target.clock.set_offset(self._offset)
        life.wait_for("clock.step", seen + 1)

    def take_model_down(self):
        refusal = self._random.choice([error(503), error(429, **{"retry-after": "2"}), error(401)])
        refuse = partial(setattr, self._target, "refusal")
        return self._last("model", partial(refuse, refusal), self._outage_of("model"), partial(refuse, None))

    def take_server_down(self):
        bank = self._target.bank
        return self._last("bank", bank.kill, self._outage_of("mcp:bank"), bank.start)

    def turn_calls_away(self):
        """A proxy that says 503 may have passed the call on. One that says 429 has not."""
        proxy = self._target.till_proxy
        status, acts_first = self._random.choice([(429, False), (503, False), (503, True)])

        def begin():
            proxy.acts_first, proxy.status = acts_first, status

        return self._last("till", begin, self._outage_of("mcp:till"), partial(setattr, proxy, "status", None))

    def take_channel_down(self):
        chat, refused = self._target.chat, len(self._target.chat.refused)
        answer = partial(setattr, chat, "status")
        return self._last("chat", partial(answer, 503), lambda: len(chat.refused) > refused, partial(answer, 200))

    def freeze_remote_server(self):
        """It thaws before some calls have timed out, and after others, which it then carries out."""
        send = self._target.bank.process.send_signal
        return self._last("bank", partial(send, signal.SIGSTOP), mend=partial(send, signal.SIGCONT), longest=6)

    def freeze_child_server(self):
        """It never thaws, so agentd has to replace it."""
        if not (frozen := self._is_free("feed") and self._signal_feed(signal.SIGSTOP)):
            return False
        return self._last("feed", until=lambda: not _is_alive(frozen), longest=0)

    def silence_proxy(self):
        """The stream of updates stays open and carries nothing, so agentd has to find the next change for itself."""
        target, news = self._target, f"wire-{next(self._wires)}"
        if not (self._is_free("wire") and target.wire_proxy.silence()):
            return False
        return self._last("wire", partial(target.wire.put, news), partial(target.has_seen, news), longest=0)

    def _supervisors(self):
        return [self._target.supervisor]

    def _is_free(self, victim):
        if victim in self._lasting and self._lasting[victim].done():
            self.outlast(victim)
        return victim not in self._lasting

    def _last(self, victim, begin=bool, until=lambda: True, mend=bool, longest=2):
        """Begins a fault, and mends it up to `longest` seconds after `until` has held."""

        def see_through(seconds):
            try:
                deadline = time.monotonic() + _PATIENCE
                while not (self._is_over.is_set() or until()):
                    assert time.monotonic() < deadline, f"agentd never met the fault of the {victim}"
                    time.sleep(0.25)
                time.sleep(seconds)
            finally:
                mend()

        if is_free := self._is_free(victim):
            begin()
            self._lasting[victim] = self._pool.submit(see_through, self._random.uniform(0, longest))
        return is_free

    def _outage_of(self, dependency):
        return partial(self._target.is_waiting_for, dependency)

    def _signal_feed(self, number):
        with suppress(psutil.Error, IndexError):
            family = [each for supervisor in self._supervisors() for each in supervisor.children(recursive=True)]
            (child := self._random.choice(list(filter(_is_feed, family)))).send_signal(number)
            return child

    def _spoil(self, answer):
        """In an outage it would only hit a probe, and double the wait for the next."""
        if self._target.is_waiting_for("model"):
            return False
        self._target.spoilt.append(answer)
        return eventually(lambda: not self._target.spoilt, _PATIENCE)


WEIGHTS = {
    Faults.silence_proxy: 0.25,
    Faults.freeze_child_server: 0.25,
    Faults.take_channel_down: 3,
    Faults.step_clock: 5,
    Faults.take_model_down: 3,
    Faults.turn_calls_away: 3,
    Faults.fill_disk: 5,
    Faults.limit_rate: 10,
    Faults.kill_remote_server: 5,
    Faults.freeze_remote_server: 3,
    Faults.drop_stream: 10,
    Faults.kill_worker: 10,
    Faults.take_server_down: 3,
    Faults.kill_child_server: 5,
    Faults.kill_supervisor: 5,
}
"""A trial begins with each in this order. The first two take agentd half a minute to find, so they are rare."""


def _is_feed(process):
    return "feed.py" in str(process.cmdline())


def _is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False
