"""Turns some steps of a generated workflow into their kin, so that every kind and option is lived through."""

from random import Random

_HEARS = {
    "name": "hears",
    "steps": {
        "start": {"kind": "event", "on": "emit", "inputs": {"label": "heard {{payload.step}} {{payload.value}}"}},
        "end": {"kind": "finish", "depends_on": "start", "output": "{{inputs.label}}"},
    },
}
_COMMON = "depends_on", "on_error", "timeout", "retry", "when"
_UNSTEADY = "workflow", "wait", "sleep"
"""The variants of these end otherwise if a call fails, or comes late."""


def vary(raw, seed, is_steady):
    """Changes the settings in place. Two seeds in three stay as they are."""
    if seed % 3 == 0:
        variants = Variants(Random(f"variants {seed}"), is_steady)
        for workflow in raw["workflows"]:
            variants.vary(workflow, is_top=True)
        raw["workflows"].append(_HEARS)
    return raw


class Variants:
    """Each method with a kind's name gives the fields of a step that stands in for one of that kind."""

    def __init__(self, random, is_steady):
        self._random = random
        self._is_steady = is_steady

    def vary(self, graph, is_top=False):
        for name, step in graph["steps"].items():
            for body in [step["body"]] if isinstance(step.get("body"), dict) else step.get("branches", {}).values():
                self.vary(body)
            variant = getattr(self, "_" + step["kind"].replace(".", "_"), None)
            if variant and self._random.random() < 0.6 and not (self._is_steady and step["kind"] in _UNSTEADY):
                common = {field: step.pop(field) for field in _COMMON if field in step}
                graph["steps"][name] = variant(step) | common | self._collected(step, is_top)
                if "when" in common and self._random.random() < 0.5:
                    graph["steps"][name]["when"] += " && !has(memory.unset)"

    def _collected(self, step, is_top):
        """Within a body, the order of what is collected would depend on which item ends first."""
        is_wanted = is_top and step["kind"] in ("foreach", "iterate")
        return {"collect": {"mode": self._random.choice(["overwrite", "append", "union"])}} if is_wanted else {}

    def _signal(self, step):
        return {"kind": "a2a", "command": "go", "inputs": {"label": "signal {{payload.args.number}}"}}

    def _loop(self, step):
        return step | {"delay": 0.7}

    def _foreach(self, step):
        pace = step["batch"] | {
            "size": self._random.choice([1, 1, 2]),
            "rate": f"1/{self._random.randint(900, 2900)}ms",
        }
        if self._random.random() < 0.5:
            return step | {"batch": pace}
        return {field: value for field, value in step.items() if field != "batch"} | pace | {"kind": "batch"}

    def _iterate(self, step):
        return step | {"until": f"{step['until']} && !has(memory.unset)"}

    def _parallel(self, step):
        return {"kind": "subgraph", "body": step["branches"]["left"]}

    def _map(self, step):
        return {"kind": "chunk", "value": "{{inputs.label}} {{env.step}} {{memory.unset | -}}", "size": 4}

    def _mcp_tool(self, step):
        return {field: value for field, value in step.items() if field not in ("server", "tool")} | {
            "kind": "tool",
            "name": step["tool"],
        }

    def _mcp_resource(self, step):
        return {"kind": "mcp.resource", "server": "box", "op": "prompt", "name": "notes"}

    def _think(self, step):
        return step | {"system": "Be brief. {{memory.unset | -}}", "check": "!output.contains(' 2 mess')", "retries": 1}

    def _memory_delete(self, step):
        return {"kind": "emit", "value": "{{inputs.label}}"}

    _assert = _memory_delete

    def _wait(self, step):
        return {"kind": "wait", "on": "message", "conversation": "{{inputs.label}}"}

    def _sleep(self, step):
        """A sleep that ends a branch of a race must keep its own length."""
        if self._random.random() < 0.6:
            return step
        until = {"kind": "wait", "on": "condition", "condition": "now_ms >= int(steps.began.output) + 500"}
        return _in_a_row(began={"kind": "template", "text": "{{env.ts}}"}, until=until, nap=step)

    def _workflow(self, step):
        handle = "{{steps.child.output}}"
        sequels = [
            {"kind": "wait", "on": "run", "run": handle},
            {"kind": "join", "handles": handle, "min": 1},
            {"kind": "join", "handles": handle, "partials": True, "timeout": round(self._random.uniform(1, 5), 5)},
        ]
        child = step | {"mode": self._random.choice(["async", "detached"])}
        return _in_a_row(child=child, sequel=self._random.choice(sequels))


def _in_a_row(**steps):
    names = list(steps)
    linked = {name: steps[name] | {"depends_on": names[:place][-1:]} for place, name in enumerate(names)}
    return {"kind": "subgraph", "body": {"steps": linked}}
