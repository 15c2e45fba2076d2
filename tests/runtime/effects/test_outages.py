"""Parking on an outage, with the real core, runs and journal on a fake clock. The model and the server are scripted."""

from itertools import pairwise

import pytest

from agentd.base import effects, outcomes
from agentd.base.events import Requested, Resolved
from agentd.base.messages import Assistant, ToolCall, Usage
from agentd.base.outages import UNREACHABLE, Trouble
from agentd.journal.sqlite import SqliteStore
from agentd.runtime.definitions.validation import Validator
from agentd.runtime.effects.outage_probe import LONGEST_BACKOFF
from agentd.runtime.effects.outages import MOST_RELAPSES, Outages
from agentd.runtime.runs.clock import ClockStep
from agentd.telemetry.log import Log
from agentd.tools.errors import ServerDown
from agentd.workflow.replay import first_difference
from tests.support.flows import body, chain, tool
from tests.support.world import EPOCH, Supervisor, checked_settings, gate_to_box, now

HOUR = 3600
THINK = {"kind": "think", "prompt": "Run {{inputs.n}}"}
AGENT = {"kind": "agent", "instruction": "Pay."}


def says(text="ok", *calls):
    return outcomes.Reply(Assistant(text, calls), Usage(10, 1))


def fails(kind="busy", retry_after=0):
    return outcomes.Failure("intelligence_unavailable", "it is down", Trouble(kind, retry_after))


class World:
    """A supervisor that does what the loop does. `model(transcript)` answers after `takes` seconds, or else `down`."""

    def __init__(self, workflow, model=lambda _: says(), others=(), **settings):
        self._others = others
        self.model, self.down, self.takes = model, None, 0
        self.turned_away = None
        self.asked, self.called, self.lines = [], [], []
        self.time, self._store = EPOCH, SqliteStore()
        self.boot(workflow | {"concurrency": {"max_runs": 8}}, **settings)

    def boot(self, workflow=None, url="http://127.0.0.1:1/v1", **settings):
        """Starts, or after a crash starts again."""
        self._workflow = workflow or self._workflow
        self.settings = checked_settings(
            workflows=[self._workflow, *self._others], intelligence={"endpoints": url}, **settings
        )
        self._supervisor = Supervisor(self.settings, self._store, self.time)
        self.runs, gate, log = self._supervisor.runs, gate_to_box(self.settings), Log(self.lines.append)
        self.box = gate.connections["box"]
        self.box.down, self.box.is_up = None, True
        validator = Validator(gate, self.runs.registry, log)
        self.outages = Outages(self._supervisor.instance, self.settings, gate, validator, log, lambda: self.time)
        now(self.outages.load())
        self._in_flight = []

    def start(self, count=1):
        started = [self._supervisor.start("main", {"n": number}) for number in range(count)]
        self.live(0)
        return started

    def live(self, seconds):
        until = self.time + seconds
        while True:
            now(self._make_pass())
            due = self.outages.due_in()
            alarms = [
                self._supervisor.alarm,
                due if due is None else self.time + due,
                *(it[0] for it in self._in_flight),
            ]
            if (soonest := min((at for at in alarms if at is not None), default=until + 1)) > until:
                self.time = self.runs.now = until
                return
            self.time = max(self.time, soonest) + 1e-6

    def ended(self, run):
        return now(self.runs.outcome_of(run))

    def statuses(self, runs):
        return {ended.status if (ended := self.ended(run)) else self.runs.live[run].status for run in runs}

    def events(self, name):
        return [line for line in self.lines if line["event"] == name]

    async def _make_pass(self):
        runs = self.runs
        runs.now = self.time
        for flight in [each for each in self._in_flight if each[0] <= self.time]:
            self._in_flight.remove(flight)
            _, run, key, work, outcome = flight
            outcome = await self.outages.hear(run, key, work, outcome)
            if run.id in runs.live:
                await runs.post(run.id, Resolved(key, outcome))
        await self.outages.tend(may_wake=True)
        for run_id in runs.waiters.due(self.time):
            await runs.post(run_id, None)
        while await runs.admit() or runs.ready:
            run, (records, work) = await runs.advance(next(iter(runs.ready)))
            asked = {each.event.key: each.event.effect for each in records if isinstance(each.event, Requested)}
            for key, effect in (work | asked).items():
                if run.is_pending(key):
                    await self._perform(run, key, effect)
        await runs.journal.commit()
        runs.outbox.clear()

    async def _perform(self, run, key, effect):
        held = self.outages.hold_back(run, key, effect)
        if outcome := held or await self._supervisor._inline_effects.settle(run, effect):
            await self.runs.post(run.id, Resolved(key, outcome))
        elif isinstance(effect, effects.AskModel):
            transcript = list(run.node(key).parent.transcript)
            self.asked.append((self.time - EPOCH, transcript))
            self._in_flight.append((self.time + self.takes, run, key, effect, self.down or self.model(transcript)))
        elif isinstance(effect, effects.CallTool):
            self.called += [effect.idempotency_key] if self.box.is_up else []
            down = outcomes.Failure("mcp_unavailable", "gone", UNREACHABLE)
            answer = self.turned_away or outcomes.ToolOutput("1")
            self._in_flight.append((self.time, run, key, effect, answer if self.box.is_up else down))


def parked(workflow, count=1, trouble=fails(), **settings):  # noqa: B008 - it is frozen
    world = World(workflow, **settings)
    world.down = trouble
    return world, world.start(count)


def recover(world, within=LONGEST_BACKOFF + 1):
    world.down = None
    world.live(within)


def test_an_agent_goes_on_from_its_last_turn_with_the_same_transcript():
    def model(transcript):
        if len(transcript) == 2:
            world.down = fails()
            return says("", ToolCall("1", "box__send", "{}"))
        return says("paid")

    world = World(chain(AGENT), model)
    [run] = world.start()
    world.live(60)
    assert (world.statuses([run]), world.runs.admission.executing) == ({"waiting"}, {})
    recover(world)
    assert (world.ended(run).output, world.ended(run).steps, len(world.called)) == ("paid", 2, 1)
    assert all(transcript == world.asked[1][1] for _, transcript in world.asked[2:])
    entry, records = world.runs.registry.entries["main"], now(world.runs.journal.read(run))
    assert first_difference(run, records, entry.workflow, records[0].event.config) is None


def delegating(transcript):
    if len(transcript) == 2 and "Pay." in transcript[1].text:
        return says("", ToolCall("1", "subagent_run", '{"instruction": "Help."}'))
    return says()


@pytest.mark.parametrize(
    "step",
    [THINK, AGENT, {"kind": "foreach", "over": [1, 2, 3], "body": body(THINK)}],
    ids=["think", "a subagent", "foreach"],
)
def test_an_outage_is_charged_to_no_deadline_timeout_or_count_of_steps(step):
    def model(transcript):
        if step is AGENT and not world.events("outage.start"):
            world.down = fails()
        return delegating(transcript)

    world = World(chain(step | {"timeout": "20s"}, limits={"deadline": "20s", "steps": 4}), model)
    world.takes, world.down = 4, None if step is AGENT else fails()
    [run] = world.start()
    world.live(HOUR)
    assert world.ended(run) is None and len(world.asked) > 50
    recover(world, 60)
    assert world.statuses([run]) == {"completed"}


def test_a_compaction_waits_for_its_summary():
    def model(transcript):
        if len(transcript) == 1:
            return says("Sent forty.") if world.events("outage.start") else fails()
        if any("Sent forty." in each.text for each in transcript):
            return says("done")
        if (turn := len(transcript) // 2) > 40:
            return outcomes.Overflow(2000, 1000)
        return says("", ToolCall(f"c{turn}", "box__send", f'{{"n": {turn}}}'))

    world = World(chain(AGENT), model)
    [run] = world.start()
    world.live(2)
    assert (world.ended(run).output, len(world.called), len(world.events("outage.end"))) == ("done", 40, 1)


def test_a_timeout_goes_on_after_the_outage_with_what_it_had_left():
    world, [run] = parked(
        chain(
            {"kind": "foreach", "over": [1], "body": body(THINK, {"kind": "sleep", "duration": "1h"}), "timeout": "5m"}
        )
    )
    world.live(HOUR)
    recover(world, 290)
    assert world.ended(run) is None
    world.live(45)
    assert "timed out after 5m" in world.ended(run).error


def calls(name, **fields):
    return {"kind": "workflow", "name": name, "inputs": {"n": 1}, **fields}


HELPER = {"kind": "subagent", "instruction": "Help."}
CALLED = [
    chain(THINK) | {"name": "thinks"},
    chain(calls("thinks")) | {"name": "relays"},
    chain(HELPER) | {"name": "delegates"},
    chain(THINK) | {"name": "in-line", "concurrency": {"key": "'one'"}},
    chain(THINK, THINK) | {"name": "thinks-twice"},
]
WAITS_FOR_ANOTHER = {
    "a run": [calls("thinks")],
    "a run that waits for a run": [calls("relays")],
    "a run that waits for a subagent": [calls("delegates")],
    "a run that waits its turn": [calls("in-line", mode="async"), calls("in-line")],
    "a run that had already parked": [
        calls("thinks", mode="async"),
        {"kind": "sleep", "duration": "1m"},
        {"kind": "join", "handles": ["{{steps.s1.output}}"]},
    ],
    "a subagent": [HELPER],
    "a subagent that had already parked": [
        HELPER | {"mode": "async"},
        {"kind": "sleep", "duration": "1m"},
        {"kind": "join", "handles": ["{{steps.s1.output}}"]},
    ],
    "a subagent in a body": [{"kind": "foreach", "over": [1, 2], "body": body(HELPER)}],
}


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("steps", WAITS_FOR_ANOTHER.values(), ids=WAITS_FOR_ANOTHER)
def test_a_timeout_stands_still_while_what_its_step_waits_for_is_parked(steps, restarts):
    world = World(chain(*steps[:-1], steps[-1] | {"timeout": "20s"}), others=CALLED)
    world.takes, world.down = 4, fails(retry_after=60 if restarts else 0)
    [run] = world.start()
    world.live(HOUR)
    if restarts:
        world.boot()
        world.live(HOUR)
    assert world.ended(run) is None
    recover(world, 120)
    assert world.statuses([run]) == {"completed"}
    entry, records = world.runs.registry.entries["main"], now(world.runs.journal.read(run))
    assert first_difference(run, records, entry.workflow, records[0].event.config) is None


@pytest.mark.parametrize("step", [calls("thinks-twice"), HELPER], ids=["a run", "a subagent"])
def test_that_timeout_goes_on_once_the_other_is_answered(step):
    def slows_down(transcript):
        world.takes = HOUR
        return says("", ToolCall("1", "box__read", "{}")) if step is HELPER else says()

    world = World(chain(step | {"timeout": "5m"}), slows_down, others=CALLED)
    world.down = fails()
    [run] = world.start()
    world.live(HOUR)
    recover(world, 290)
    assert world.ended(run) is None
    world.live(45)
    assert "timed out after 5m" in world.ended(run).error


def test_nothing_is_sent_before_retry_after_even_across_a_crash():
    world, runs = parked(chain(THINK), 200, fails(retry_after=180))
    world.live(100)
    world.boot()
    runs += world.start()
    recover(world, 79)
    assert (len(world.asked), world.statuses(runs)) == (8, {"waiting"})
    world.live(2)
    assert (len(world.asked), world.statuses(runs)) == (8 + 201, {"completed"})


@pytest.mark.parametrize("step", [-6 * HOUR, 6 * HOUR])
def test_retry_after_lasts_as_long_as_was_asked_across_a_clock_step_and_a_crash(step):
    world, runs = parked(chain(THINK), 1, fails(retry_after=180))
    world.live(100)
    world.time = world.runs.now = world.time + step
    now(world.runs.follow_clock(ClockStep(step)))
    now(world.runs.journal.commit())
    world.boot()
    recover(world, 79)
    assert (len(world.asked), world.statuses(runs)) == (1, {"waiting"})
    world.live(2)
    assert world.statuses(runs) == {"completed"}


def test_a_wait_that_one_endpoint_asked_for_does_not_bind_its_replacement():
    world, runs = parked(chain(THINK), 1, fails(retry_after=HOUR))
    world.boot(url="http://127.0.0.1:2/v1")
    recover(world, 1)
    assert world.statuses(runs) == {"completed"}


@pytest.mark.limit("Between probes of what is down")
@pytest.mark.parametrize(("retry_after", "longest"), [(0, 30), (365 * 24 * HOUR, HOUR)])
def test_one_probe_at_a_time_backs_off_to_a_ceiling(retry_after, longest):
    world, _ = parked(chain(THINK), 20, fails(retry_after=retry_after))
    world.live(longest * 12)
    times = [at for at, _ in world.asked[7:]]
    gaps = [later - earlier for earlier, later in pairwise(times)]
    assert min(gaps) >= 0.75 and 0.75 * longest <= min(gaps[6:]) <= max(gaps) <= longest + 0.01
    assert len(world.events("outage.start")) == 1


def test_runs_are_woken_oldest_first_and_a_few_at_a_time():
    world, runs = parked(chain(THINK), 40, fails(retry_after=60))
    world.asked.clear()
    world.takes = 1
    recover(world, 61.5)
    assert 2 <= len(world.asked) <= 6
    world.live(60)
    _, *order = (int(transcript[-1].text.split()[1]) for _, transcript in world.asked)
    assert (order, len(order), world.statuses(runs)) == (sorted(order), 39, {"completed"})
    assert [each["runs"] for each in world.events("outage.end")] == [39]


def test_a_reply_to_a_call_from_before_the_outage_does_not_end_it():
    world = World(chain(THINK))
    world.takes = 10
    world.start()
    world.takes, world.down = 0, fails(retry_after=180)
    world.start()
    world.live(170)
    assert (len(world.asked), world.events("outage.end")) == (2, [])


def test_a_probe_that_is_cancelled_is_replaced():
    world, (first, second) = parked(chain(THINK), 2)
    world.takes = HOUR
    world.live(2)
    world.takes = 0
    now(world.runs.cancel(first, "no longer wanted"))
    recover(world)
    assert world.statuses([second]) == {"completed"}


@pytest.mark.limit("Outages that one run's request sets off")
def test_a_request_that_breaks_the_model_holds_up_no_other_and_fails_in_the_end():
    world = World(chain(THINK), lambda transcript: fails("erratic") if "bad" in transcript[-1].text else says())
    bad = world._supervisor.start("main", {"n": "bad"})
    for _ in range(MOST_RELAPSES - 1):
        world.live(60)
        assert world.ended(bad) is None
        others = world.start()
        world.live(LONGEST_BACKOFF + 1)
        assert world.statuses(others) == {"completed"}
    assert "it answers other requests" in world.ended(bad).error


@pytest.mark.parametrize(("limits", "seconds"), [({}, 24 * HOUR), ({"outage": "90s"}, 90)])
def test_a_run_fails_once_the_limit_has_passed(limits, seconds):
    world, runs = parked(chain(THINK), 3, fails(retry_after=HOUR), limits=limits)
    world.live(seconds - 1)
    assert world.statuses(runs) == {"waiting"}
    world.live(2)
    assert world.statuses(runs) == {"intelligence_unavailable"}
    assert "the model was not back within limits.outage" in world.ended(runs[0]).error


def test_with_no_limit_a_run_fails_at_once():
    world, runs = parked(chain(THINK), limits={"outage": 0})
    assert (world.statuses(runs), world.events("outage.start")) == ({"intelligence_unavailable"}, [])


def test_time_with_no_supervisor_does_not_run_the_limit_out():
    world, runs = parked(chain(THINK), 3)
    world.time += 48 * HOUR
    world.boot()
    recover(world)
    assert world.statuses(runs) == {"completed"}


@pytest.mark.parametrize(("limit", "life", "lives"), [(30, 1.5, 30), (600, 45, 20), (600, 400, 2)])
def test_the_limit_counts_on_through_a_loop_of_restarts(limit, life, lives):
    """Each life loses what came after its last save: less than half of it, and at most a minute."""
    world, runs = parked(chain(THINK), 3, limits={"outage": limit})
    lived = 0
    while world.statuses(runs) != {"intelligence_unavailable"}:
        assert lived <= lives
        world.live(life)
        world.time += HOUR
        world.boot(limits={"outage": limit})
        lived += 1
    assert lived * life >= limit
    assert now(world.runs.journal.names("waited/")) == ["waited/model/"]


def test_a_wait_that_ended_long_ago_is_not_held_against_a_run():
    """It waited only for the server's tools, so no answer from the server ever showed that its wait was over."""

    def model(transcript):
        return says("", ToolCall("1", "box__send", "{}")) if len(transcript) == 2 else says()

    world = World(chain(AGENT), model, limits={"outage": "1m"})
    world.box.down, world.box.is_up, world.box.has_connected = ServerDown("refused"), False, False
    world.outages.reconfigure(world.settings, world.outages._gate, world.outages._validator)
    world.takes = 120
    runs = world.start()
    world.box.down, world.box.is_up, world.box.has_connected = None, True, True
    world.live(100)
    world.box.down, world.box.is_up = ServerDown("refused"), False
    world.live(30)
    assert world.statuses(runs) == {"waiting"}


def test_a_server_that_turns_calls_away_is_probed_by_one_at_a_time_in_one_outage():
    world = World(chain(tool()))
    world.turned_away = outcomes.ToolOutput("HTTP 429", error="failed", trouble=Trouble("busy", 20))
    runs = world.start(20)
    world.live(19)
    sent = len(world.called)
    world.live(600)
    assert (sent, world.statuses(runs), len(world.events("outage.start"))) == (8, {"waiting"}, 1)
    assert len(world.called) - sent <= 600 / 20
    world.turned_away = None
    world.live(LONGEST_BACKOFF + 1)
    assert (world.statuses(runs), len(set(world.called))) == ({"completed"}, 20)


def test_with_no_limit_a_call_that_is_turned_away_has_that_as_its_result():
    world = World(chain(tool()), limits={"outage": 0})
    world.turned_away = outcomes.ToolOutput("HTTP 429", error="failed", trouble=Trouble("busy"))
    [run] = world.start()
    assert (world.ended(run).status, "HTTP 429" in world.ended(run).error) == ("failed", True)


def test_a_tool_step_waits_for_its_server_and_calls_once_under_its_own_key():
    world = World(chain(tool(timeout="5s"), THINK))
    world.box.down, world.box.is_up = ServerDown("the MCP server box is down: refused"), False
    runs = world.start(20)
    world.live(HOUR)
    [start] = world.events("outage.start")
    assert (start["dependency"], start["error"], world.statuses(runs)) == ("mcp:box", "refused", {"waiting"})
    world.box.down, world.box.is_up = None, True
    world.live(1)
    assert world.statuses(runs) == {"completed"}
    assert [(key.partition("@")[0], key.partition("/")[2]) for key in world.called] == [(run, "s1") for run in runs]


def test_hooks_hear_of_an_outage_once_and_not_again_after_a_restart():
    heard = []

    def listen():
        async def start(outage):
            heard.append(("start", outage.dependency, outage.cause, round(outage.since)))

        async def end(outage):
            heard.append(("end", round(outage.since)))

        world.outages.on_start.append(start)
        world.outages.on_end.append(end)

    world = World(chain(THINK))
    world.down = fails()
    listen()
    world.start(3)
    world.live(100)
    world.boot()
    listen()
    recover(world)
    assert heard == [("start", "model", "it is down", EPOCH), ("end", EPOCH)]
