"""The demo for the clients: an agent to talk to, and the script that stands in for its model."""

from importlib import resources
from pathlib import Path

from agentd.app.demo import summary_of
from agentd.testing import Call, Reply, Request, Turn

_FILES = {name: name for name in ("agentd.yaml", "report.md", "files.py")} | {"haiku.md": "skills/haiku/SKILL.md"}
_PACE = 0.03
_READ = Call("files__read_file", {"name": "report.md"})
_MORE = """I am a script, and know only these:

- `/water bed=west` runs a workflow that branches. **Runs** draws it.
- `Ask a subagent` starts one that you can message in **Subagents**.
- `@haiku about tomatoes` gives me a skill."""
_SHORT_ANSWERS = {
    "Find": "The **west beds** need drip lines and shade cloth. The order must go in by February.",
    "Plan": "Water for 20 minutes at dawn.",
    "Check": "The rain tank is two thirds full.",
}


def prepare(folder: Path) -> list[str]:
    """Puts the agent's files in the folder, and returns the flags for it."""
    for name, place in _FILES.items():
        (folder / place).parent.mkdir(parents=True, exist_ok=True)
        (folder / place).write_bytes((resources.files(__package__) / name).read_bytes())
    return ["-c", str(folder / "agentd.yaml"), "--tools", str(folder / "files.py")]


def script(request: Request) -> Turn:
    roles = [message["role"] for message in request.messages]
    latest = len(roles) - 1 - roles[::-1].index("user")
    said, step = request.messages[latest]["content"], roles[latest:].count("assistant")
    first = request.messages[roles.index("user")]["content"].partition(" ")[0]
    if (first in _SHORT_ANSWERS and "subagent_run" not in request.tools) or said.startswith(("Plan the", "Check the")):
        is_follow_up = roles.count("user") > 1
        return _said("Noted. A real model would act on that." if is_follow_up else _SHORT_ANSWERS[first])
    if "haiku" in said.lower():
        if "The skill haiku" not in said and not step:
            return _said("I have a skill for that.", Call("skill_read", {"name": "haiku"}))
        return _said("*Drip lines in the dusk*\n*the east beds heavy with red*\n*west beds wait for May*")
    if "subagent" in said.lower():
        return _delegating(request, step)
    if roles.count("user") == 1 or "summar" in said.lower():
        return _summarising(request, step)
    return _said(_MORE)


def _summarising(request: Request, step: int) -> Turn:
    if step == 0:
        return _said("I will summarise the greenhouse report. First I read it.", _READ)
    if step == 1:
        write = Call("files__write_file", {"name": "summary.md", "text": summary_of(request.results[0])})
        return _said("It has three sections, so three bullets. Writing a file needs your approval.", write)
    if not request.results[0].startswith("Wrote"):
        return _said(f"Then I leave `summary.md` unwritten.\n\n{_MORE}")
    table = "| Harvest | Water | Next season |\n|---|---|---|\n| 412 kg, up 18% | Down a third | Drip lines |"
    return _said(f"I wrote `summary.md`. In short:\n\n{table}\n\n{_MORE}")


def _delegating(request: Request, step: int) -> Turn:
    if step == 0:
        task = {"instruction": "Find what must be done before next season.", "mode": "warm"}
        return _said("I will have a subagent look into next season.", Call("subagent_run", task))
    if step == 1:
        question = Call("ask_human", {"question": "Shall I let the subagent go?"})
        return _said("It has answered, and is still there. Message it or kill it in **Subagents**.", question)
    return _said("This turn is over, and a subagent ends with its turn.")


def _said(text: str, *calls: Call) -> Reply:
    return Reply(text, calls, pace=_PACE)
