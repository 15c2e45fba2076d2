"""A fleet as the target, and the faults that only a fleet can take."""

import re
from collections import Counter
from contextlib import closing, suppress
from functools import partial
from urllib.parse import urlsplit

import httpx2
import psutil
import psycopg

from agentd.fleet.presence import SILENCE
from tests.chaos.faults import WEIGHTS, Faults
from tests.chaos.subject import Target
from tests.support.balancer import Balancer
from tests.support.cable import Cable
from tests.support.command import eventually, free_port
from tests.support.listening import Caller
from tests.support.postgres import PostgresServer
from tests.support.replicas import Fleet
from tests.support.temporal import DevServer

_REPLICAS = 3
_PATIENCE = 300
_IS_DOWN = re.compile("cannot use the store|cannot reach Temporal|refuses the namespace")
_MARKS = "SELECT COUNT(*) FROM agentd_agentd.state WHERE key LIKE 'notices/replica/%'"
_IN_OUTBOX = "key LIKE 'outbox/%'"
_UNSENT = f"SELECT 1 FROM agentd_agentd.state WHERE {_IN_OUTBOX} AND value !~ '\"count\": ?0'"
_END_QUIETS = f"UPDATE agentd_agentd.state SET value = value::jsonb - 'quiet_until' WHERE {_IN_OUTBOX}"


class Host:
    """The machine of one replica. It has its own ports, and its own cable to each service."""

    def __init__(self, target, name):
        self.name, self._target = name, target
        self.ports = {"a2a": free_port(), "webhooks": free_port()}
        self.to_postgres = target.enter_context(closing(Cable(target.postgres.port)))
        self.to_temporal = target.enter_context(closing(Cable(target.temporal.port)))
        url = target.fleet.url.replace(f":{target.postgres.port}/", f":{self.to_postgres.port}/")
        (target.agentd.folder / f"{name}-url").write_text(url)
        self._flags = ["--store.file.path", name, "--store.postgres.url", f"{{{{secret-file:{name}-url}}}}"]
        self._flags += ["--engine.address", f"127.0.0.1:{self.to_temporal.port}"]
        for listener, port in self.ports.items():
            self._flags += [f"--{listener}.listen", f"http://127.0.0.1:{port}"]
        self._operator = Caller(f"http://127.0.0.1:{self.ports['a2a']}")
        target.callback(self._operator.http.close)

    def launch(self):
        self.life = self._target.launch(*self._flags)
        self.process = psutil.Process(self.life.pid)
        self._target.lives.append(self.life)

    def boot(self):
        self.launch()
        eventually(self.is_up, _PATIENCE)

    def is_up(self):
        """One that starts while a service is down exits, and is started again, as by any service manager."""
        if self.has_exited():
            assert _IS_DOWN.search(self.life.finish().lines[-1]), self.life
            self._target.lives.remove(self.life)
            self.launch()
        with suppress(httpx2.TransportError):
            return self._operator.post("status").is_success

    def has_exited(self):
        return self.process.status() == psutil.STATUS_ZOMBIE


class FleetTarget(Target):
    """Three replicas behind a load balancer, with a Temporal and a PostgreSQL of their own."""

    patience = 3
    """A caller then tries again, while the replica that it gave up on may still have its request."""

    def __init__(self, folder):
        self.temporal, self.postgres = DevServer(is_durable=True), PostgresServer()
        super().__init__(folder, Fleet(self.temporal, self.postgres, size=1))
        self.push(self.temporal)
        self.push(self.postgres)
        self.hosts = [Host(self, f"replica-{number}") for number in range(_REPLICAS)]
        for listener, url in {"a2a": self.url, "webhooks": self.hooks}.items():
            balancer = Balancer(urlsplit(url).port, [host.ports[listener] for host in self.hosts])
            self.callback(balancer.close)

    def boot(self):
        for host in self.hosts:
            host.launch()
        for host in self.hosts:
            eventually(host.is_up, _PATIENCE)

    def stop(self):
        """A fleet leaves what a storm has held back to its next start. For that, the storm's quiet is cut short."""
        last = self._drain_all()
        if self.fleet.sql(_UNSENT):
            self.fleet.sql(_END_QUIETS)
            self.boot()
            eventually(lambda: not self.fleet.sql(_UNSENT), _PATIENCE)
            last = self._drain_all()
        return last

    def _drain_all(self):
        """It first waits until the replicas that were lost have been missed."""
        eventually(lambda: self.fleet.sql(_MARKS) == [(_REPLICAS,)])
        lives = [host.life.stop() for host in self.hosts]
        assert [life.code for life in lives] == [0] * _REPLICAS, lives
        return lives[-1]

    def is_missed(self, host):
        """Whether it has been silent for so long that the others take over what it holds."""
        silent = f"name LIKE 'pid {host.life.pid} %' AND seen_at < now() - interval '{SILENCE} s'"
        with suppress(psycopg.OperationalError):
            return self.fleet.sql(f"SELECT 1 FROM agentd_agentd.replicas WHERE {silent}")


class FleetFaults(Faults):
    """Each host takes one fault at a time, and so do Temporal and PostgreSQL. Any of them may overlap."""

    def crashes(self, done):
        return Counter({"a replica was lost": done["kill_replica"]})

    def kill_replica(self):
        return self._strike(lambda host: (host.life.kill, _at_once, host.boot))

    def drain_replica(self):
        def restart(host):
            eventually(host.has_exited, _PATIENCE)
            assert host.life.finish().code == 0 or host.life.events("store.error"), host.life
            host.boot()

        return self._strike(lambda host: (host.process.terminate, _at_once, partial(restart, host)))

    def stall_replica(self):
        """It mostly thaws before it is missed."""
        return self._strike(lambda host: (host.process.suspend, _at_once, host.process.resume), longest=4)

    def freeze_replica(self):
        """It thaws while its runs are being taken over, or after."""
        return self._strike(lambda host: (host.process.suspend, self._missing(host), host.process.resume), longest=6)

    def cut_off_from_postgres(self):
        def plan(host):
            cable = host.to_postgres
            return self._random.choice([cable.cut, cable.silence]), self._missing(host), cable.mend

        return self._strike(plan, longest=6)

    def lose_answers_of_postgres(self):
        """A write may have been saved, and the replica is never told."""

        def plan(host):
            def reconnect():
                host.to_postgres.cut()
                host.to_postgres.mend()

            return host.to_postgres.hold_answers, _at_once, reconnect

        return self._strike(plan)

    def cut_off_from_temporal(self):
        def plan(host):
            cable = host.to_temporal
            return self._random.choice([cable.cut, cable.silence]), _at_once, cable.mend

        return self._strike(plan, longest=20)

    def restart_postgres(self):
        postgres = self._target.postgres
        return self._last("postgres", postgres.crash, mend=postgres.start, longest=self._random.choice([1, 12]))

    def restart_temporal(self):
        temporal = self._target.temporal
        return self._last("temporal", temporal.kill, mend=temporal.start, longest=self._random.choice([1, 15]))

    def wipe_temporal(self):
        temporal = self._target.temporal
        return self._last("temporal", temporal.wipe, mend=temporal.start)

    def _strike(self, plan, longest=2):
        """`plan(host)` gives what begins the fault, what it lasts until, and what mends it."""
        if not (hosts := self._sound_hosts()):
            return False
        host = self._random.choice(hosts)
        return self._last(host.name, *plan(host), longest=longest)

    def _missing(self, host):
        return partial(self._target.is_missed, host)

    def _sound_hosts(self):
        hosts = [host for host in self._target.hosts if self._is_free(host.name)]
        assert not (ended := [host.life for host in hosts if host.has_exited()]), ended
        return hosts

    def _supervisors(self):
        return [host.process for host in self._sound_hosts()]


def _at_once():
    return True


_SLOW_TO_FIND = Faults.silence_proxy, Faults.freeze_child_server
_FOR_ONE_MACHINE = Faults.kill_supervisor, Faults.step_clock, Faults.fill_disk
FLEET_WEIGHTS = {
    FleetFaults.freeze_replica: 6,
    FleetFaults.cut_off_from_temporal: 4,
    **{fault: weight / 2 for fault, weight in WEIGHTS.items() if fault not in _SLOW_TO_FIND + _FOR_ONE_MACHINE},
    FleetFaults.kill_replica: 6,
    FleetFaults.restart_temporal: 3,
    FleetFaults.cut_off_from_postgres: 5,
    FleetFaults.lose_answers_of_postgres: 6,
    FleetFaults.stall_replica: 6,
    FleetFaults.restart_postgres: 3,
    FleetFaults.drain_replica: 4,
    FleetFaults.wipe_temporal: 1,
    **dict.fromkeys(_SLOW_TO_FIND, 0.5),
}
"""A trial begins with each in this order, so a short one leaves out the last two."""
