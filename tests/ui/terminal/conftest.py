"""One daemon for the tests that leave it running, with no unfinished run between them."""

import pytest

from agentd.testing import Call, Hang, Raw, Reply
from tests.support import lag
from tests.support.durable import chain, tool, wait
from tests.support.listening import TOKENS, Listening, by_turn
from tests.support.piloting import HOSTILE, piloted

FORK = {
    "name": "fork",
    "description": "Takes a side.",
    "inputs": {"schema": {"type": "object", "properties": {"side": {"type": "string"}}}},
    "steps": {
        "go": {"kind": "manual"},
        "pick": {"kind": "switch", "depends_on": "go", "on": "{{inputs.side}}", "cases": {"l": "left", "r": "right"}},
        "left": {"kind": "think", "prompt": "ponder"},
        "right": {"kind": "fail", "message": "not {{inputs.why}}"},
        "hold": wait("go") | {"depends_on": ["left", "right"]},
        "end": {"kind": "finish", "depends_on": "hold"},
    },
}
SCRIPT = by_turn(
    work=[Reply("Looking **closely**.", [Call("bank__look", {"for": "x"}), Call("bank__pay", {"for": "rent"})])],
    slow=[Reply("first " + "more " * 2000, pace=0.05)],
    hang=[Hang()],
    broken=[Raw({"error": {"message": "the model is on fire"}}, status=400)],
    long=[Call("bank__pay", {"for": "\n".join(f"line {number}" for number in range(900)) + "\u200b end"})],
    ask=[Call("ask_human", {"question": "Which colour?"})],
    subagents=[Call("subagent_run", {"instruction": "help me", "mode": "warm"}), Call("sleep", {"duration": "1h"})],
    hostile=[
        Reply(HOSTILE, [Call("subagent_run", {"instruction": HOSTILE}), Call("bank__pay", {"for": HOSTILE})]),
        Call("ask_human", {"question": HOSTILE}),
    ],
)


@pytest.fixture(autouse=True)
def _lagging(request, monkeypatch):
    if request.config.getoption("--lag"):
        lag.slow_the_terminal(monkeypatch)


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    with Listening(tmp_path_factory.mktemp("shared")) as agent:
        (skill := agent.agentd.folder / "skills" / "haiku").mkdir(parents=True)
        (skill / "SKILL.md").write_text("---\nname: haiku\ndescription: Writes [b]haiku.\n---\nUse 17 syllables.")
        agent.with_bank()
        agent.with_principals(grants=["looks"])
        agent.with_model(SCRIPT)
        starts = {"steps": {"run": {"kind": "workflow", "name": "brief"}}}
        agent.configure(
            FORK,
            chain("looks", tool("look", "z")),
            chain("gate", {"kind": "human", "question": "Open the gate?"}),
            chain("form", {"kind": "human", "question": "Go on?", "schema": {"type": "object"}}),
            chain("sum", {"kind": "human", "question": "How many?", "schema": {"type": "integer"}}),
            chain("brief"),
            chain("many", {"kind": "iterate", "max_iterations": 250, "body": starts}),
            agent={"approve": "destructive"},
            skills={"dir": "skills"},
            interface={"debug": True, "pairing": {"enabled": True}},
        )
        agent.daemon()
        yield agent


@pytest.fixture
def me(shared):
    yield (me := shared.caller("operator"))
    me.command("resume")
    for run in me.command("run.list"):
        if not run["ended"]:
            me.post("workflow.cancel", run=run["id"])


@pytest.fixture
def sit_down(shared, me):
    return lambda role="operator", **options: piloted(shared.url, TOKENS[role], **options)
