"""Short ways to write workflows, and to steer a daemon that runs them."""

import json


def chain(name, *steps, output=None, **fields):
    """A workflow whose steps `s0`, `s1`... follow each other to a finish. A string is a kind with no fields."""
    steps = [{"kind": step} if isinstance(step, str) else step for step in steps]
    steps.append({"kind": "finish"} | ({} if output is None else {"output": output}))
    linked = {f"s{at}": step | ({"depends_on": [f"s{at - 1}"]} if at else {}) for at, step in enumerate(steps)}
    return {"name": name, "steps": linked, **fields}


def tool(dotted, **args):
    server, name = dotted.split(".", 1)
    return {"kind": "mcp.tool", "server": server, "tool": name, "args": args}


def agent(**fields):
    return {"kind": "agent", "instruction": "Do the task.", **fields}


def operate(agentd, config, *arguments):
    """What `agentd runs ... --json` prints."""
    done = agentd.run("runs", *arguments, "-c", config, "--json")
    assert done.code == 0, done
    return json.loads(done.stdout)
