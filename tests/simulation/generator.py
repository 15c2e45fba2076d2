"""Random workflows. Every run has a `label` among its inputs, which is the same however often it is crashed."""

import json
from itertools import count
from random import Random

from tests.simulation.variants import vary

_LEAVES = "data", "tool", "tool", "tool", "agent", "think", "sleep", "wait", "human", "memory", "child"
_BODIES = "switch", "foreach", "iterate", "parallel", "race"
_UNSTEADY_FIELDS = {"wait": ("on", "signal"), "subagent": ("when",)}
"""A subagent that is skipped would fail the step that uses it."""
_STEADY = {"race": {"kind": "parallel"}, "wait": {"kind": "sleep", "duration": 1}, "assert": {"condition": "true"}}


def generate(seed, is_steady=False):
    """Raw settings: `main`, which a loop or a signal starts, and the `child` that it may run."""
    maker = Maker(Random(seed), Random(-seed - 1), not is_steady and seed % 5 == 1)
    starts = {
        "loop": {
            "kind": "loop",
            "interval": 5,
            "max_iterations": maker.random.randint(1, 2),
            "inputs": {"label": "loop {{payload.iteration}}"},
        },
        "signal": {"kind": "signal", "name": "go", "inputs": {"label": "signal {{payload}}"}},
    }
    starts = {name: starts[name] for name in maker.random.choice([["loop"], ["signal"], ["signal"], list(starts)])}
    main = maker.workflow("main", starts, depth=0)
    child = maker.workflow("child", {"manual": {"kind": "manual"}}, depth=3)
    limits = {"max_runs": maker.random.choice([1, 64, 64, 64, 64])}
    limits["subagents"] = {"rate": "1/3s"} if seed % 4 in (0, 3) else {}
    a2a = {"peers": [{"name": "friend", "endpoint": "https://example.com/"}]}
    raw = {"workflows": [main, child], "a2a": a2a, "agent": {"approve": "destructive"}, "limits": limits}
    return vary(raw, seed, is_steady)


def generate_steady(seed):
    """The same, less all that lets a failure pass or makes an outcome depend on when things happen."""
    raw = generate(seed, is_steady=True)
    raw["limits"]["subagents"]["breadth"] = 100
    for workflow in raw["workflows"]:
        _steady(workflow)
    return raw


def generate_untimed(seed):
    """The same as `generate`, less its timeouts. It has a slot for every run, since one that parks gives up its own."""
    raw = generate(seed)
    raw["limits"]["max_runs"] = 64
    for workflow in raw["workflows"]:
        for step in _all_steps(workflow):
            step.pop("timeout", None)
            step.pop("partials", None)
    return raw


def _all_steps(graph):
    for step in graph["steps"].values():
        yield step
        for body in [step["body"]] if isinstance(step.get("body"), dict) else step.get("branches", {}).values():
            yield from _all_steps(body)


def _steady(graph):
    for step in _all_steps(graph):
        for field in ("on_error", "timeout", *_UNSTEADY_FIELDS.get(step["kind"], ())):
            step.pop(field, None)
        step |= _STEADY.get(step["kind"], {})


class Maker:
    def __init__(self, random, subagents, has_side_branches):
        self._has_side_branches = has_side_branches
        self.random = random
        self._subagents = subagents
        self._items = []
        self._ids = (f"s{number}" for number in count(1))

    def workflow(self, name, starts, depth):
        steps = self._steps(depth, list(starts))
        awaited = list(steps)[:1] if self._has_side_branches else list(steps)
        output = {each: f"{{{{steps.{each}.output | null}}}}" for each in awaited}
        output |= {} if self._has_side_branches else {"vars": "{{vars}}"}
        return {
            "name": name,
            "concurrency": {"max_runs": 64},
            "steps": starts | steps | {"end": {"kind": "finish", "depends_on": awaited, "output": output}},
        }

    def _steps(self, depth, roots):
        steps, choose = {}, self.random.choice
        for _ in range(self.random.randint(2, 4) if depth == 0 else choose([1, 1, 2])):
            name, parents = next(self._ids), choose([roots, *([each] for each in steps)])
            kind = choose(_BODIES if self.random.random() < 0.4 - 0.2 * depth else _LEAVES[: -1 if depth > 2 else None])
            step = getattr(self, f"_{kind}")(name, depth + 1)
            steps[name] = step | {"depends_on": parents} | self._common()
            if kind in ("agent", "think") and self._subagents.random() < 0.6:
                steps |= self._subagent(name, steps[name])
            if kind == "memory" and depth == 0:  # In a loop it would only lengthen the run.
                steps |= self._after_memory(name, step["key"])
            for target in step.get("cases", {}).values():
                steps[target] = self._tool(target, depth)
        return steps

    def _common(self):
        options = [
            (0.7, "on_error", "continue"),
            (0.3, "timeout", self._seconds(6)),
            (0.3, "retry", {"max": 1, "backoff": self._seconds()}),
            (0.1, "when", "inputs.label.endsWith('1')"),
        ]
        return {field: value for chance, field, value in options if self.random.random() < chance}

    def _seconds(self, most=4):
        return round(self.random.uniform(0.1, most), 5)

    def _body(self, depth):
        return {"steps": self._steps(depth, [])}

    def _data(self, name, depth):
        return self.random.choice(
            [
                {"kind": "assign", "value": "{{inputs.label}}", "mode": "append"},
                {"kind": "map", "over": [1, 2], "expr": "item * 2"},
                {"kind": "assert", "condition": "inputs.label.endsWith('1')"},
            ]
        )

    def _tool(self, name, depth):
        """A call of any kind. What it sends tells the outside what its step says about repeats."""
        says = self.random.choice([{}, {}, {"idempotent": True}, *({"on_replay": x} for x in ("retry", "skip", "ask"))])
        tool = self.random.choice(["read", "put", "send", "send", "resource", "http", "peer"])
        if tool == "resource":
            return {"kind": "mcp.resource", "server": "box", "uri": "box://notes"}
        if tool == "http":
            return {"kind": "http", "url": "https://example.com/", "body": json.dumps(says)} | says
        if tool == "peer":
            return {"kind": "a2a.delegate", "peer": "friend", "objective": json.dumps(says)} | says
        return {"kind": "mcp.tool", "server": "box", "tool": tool, "args": says} | says

    def _agent(self, name, depth):
        verify = {"verify": {"server": "box", "tool": "read", "retries": 1}} if self.random.random() < 0.3 else {}
        return {"kind": "agent", "instruction": "Work on {{inputs.label}}."} | verify

    def _subagent(self, name, replaced):
        """It takes the place of another step. One that outlives its step may be followed by a step that uses it."""
        mode = self._subagents.choice(["sync", "async", "warm"])
        kept = {"depends_on", "on_error", "when"} | ({"timeout", "retry"} if mode == "sync" else set())
        step = {field: value for field, value in replaced.items() if field in kept}
        step |= {"kind": "subagent", "instruction": "Help with {{inputs.label}}.", "mode": mode}
        if mode == "sync" or self._subagents.random() < 0.3:
            return {name: step}
        join = {"kind": "join", "handles": f"{{{{steps.{name}.output}}}}"}
        message = {"kind": "subagent", "to": f"{{{{steps.{name}.output.id}}}}", "instruction": "Go on."}
        sequel = (join if mode == "async" else message) | {"depends_on": [name], "on_error": "continue"}
        return {name: step, f"{name}b": sequel}

    def _think(self, name, depth):
        return {"kind": "think", "prompt": "Think of {{inputs.label}}."}

    def _sleep(self, name, depth):
        return {"kind": "sleep", "duration": self._seconds()}

    def _wait(self, name, depth):
        return {"kind": "wait", "on": "signal", "signal": "letter"}

    def _human(self, name, depth):
        return {"kind": "human", "question": "Go on?"}

    def _memory(self, name, depth):
        op = self.random.choice([{"kind": "memory.set", "value": name}, {"kind": "memory.delete"}])
        return op | {"key": f"{name} {{{{inputs.label}}}}"}

    def _after_memory(self, name, key):
        """A search for what it wrote, and an artifact that is made, read and deleted."""
        made = {"id": f"{{{{steps.{name}make.output.id}}}}"}
        return {
            f"{name}find": {"kind": "memory.search", "query": name, "prefix": key, "limit": 1, "depends_on": [name]},
            f"{name}make": {"kind": "artifact.create", "name": "a.txt", "content": key, "depends_on": [name]},
            f"{name}read": {"kind": "artifact.get", "depends_on": [f"{name}make"]} | made,
            f"{name}drop": {"kind": "artifact.delete", "depends_on": [f"{name}read"]} | made,
        }

    def _child(self, name, depth):
        label = " ".join([name, *(f"{{{{{each}}}}}" for each in [*self._items, "inputs.label"])])
        return {"kind": "workflow", "name": "child", "inputs": {"label": label}}

    def _switch(self, name, depth):
        cases = {"true": next(self._ids), "false": next(self._ids)}
        return {"kind": "switch", "on": "CEL: inputs.label.endsWith('1')", "cases": cases}

    def _foreach(self, name, depth):
        batch = {"parallel": self.random.randint(1, 2)}
        self._items.append(name)
        body = self._body(depth)
        return {"kind": "foreach", "over": ["a", "b"], "as": self._items.pop(), "batch": batch, "body": body}

    def _iterate(self, name, depth):
        return {"kind": "iterate", "until": "index == 1", "body": self._body(depth)}

    def _parallel(self, name, depth):
        return {"kind": "parallel", "branches": {"left": self._body(depth), "right": self._body(depth)}}

    def _race(self, name, depth):
        """Each branch ends with a sleep of its own length, so that there is no dead heat."""
        step = self._parallel(name, depth) | {"kind": "race"}
        for branch in step["branches"].values():
            branch["steps"][next(self._ids)] = self._sleep(name, depth) | {"depends_on": list(branch["steps"])}
        return step
