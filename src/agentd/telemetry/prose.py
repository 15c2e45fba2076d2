"""An event as one line for a person."""

from collections.abc import Callable
from datetime import datetime

from agentd.base.outages import in_words
from agentd.base.text import clip, count, printable
from agentd.base.units import show_cost, show_duration, show_size
from agentd.base.values import as_text
from agentd.telemetry.log import Line

_COMMON = {"ts", "level", "event", "run_id", "agent_id", "agent_path", "comp"}
_CONTENT = ("arguments", "result", "text")


def describe(line: Line) -> str:
    try:
        text = _in_words(line)
    except KeyError:  # It has no phrase, or lacks a field that its phrase needs.
        fields = (f"{name}={as_text(value)}" for name, value in line.items() if name not in _COMMON)
        text = " ".join([line["event"], *fields])
    return printable(text).replace("\n", " ")


def _in_words(line: Line) -> str:
    text = _PHRASES[line["event"]](line)
    if dropped := line.get("dropped_lines"):
        text += f" (after {count(dropped, 'dropped line')})"
    return text + "".join(f"  {clip(line[name], 200)}" for name in _CONTENT if line.get(name))


def _tool_name(line: Line) -> str:
    return f"{line['server']}.{line['tool']}" if "server" in line else str(line["tool"])


def _took(line: Line) -> str:
    return show_duration(line["duration_ms"] / 1000)


def _spent(line: Line) -> str:
    cached = f", {line['cached_tokens']:,} cached" if line.get("cached_tokens") else ""
    cost = f", cost {show_cost(line['cost'])}" if "cost" in line else ""
    rest = " + unknown" if line.get("unpriced_tokens") else ""
    return count(line["input_tokens"] + line["output_tokens"], "token") + cached + cost + rest


def _to_path(line: Line) -> str:
    return f" to {line['path']}" if "path" in line else ""


def _because(line: Line) -> str:
    return f": {line['error']}" if "error" in line else ""


def _model_result(line: Line) -> str:
    said = f"asked for {count(line['calls'], 'call')}" if line["calls"] else "answered"
    return f"model {said} ({_spent(line)}, {_took(line)})"


def _breaker(line: Line) -> str:
    return f"{line['endpoint']} " + (f"goes last for {_took(line)}" if line["state"] == "open" else "is back")


def _outage_start(line: Line) -> str:
    waiting = f"waiting up to {show_duration(line['limit_ms'] / 1000)} for {in_words(line['dependency'])}"
    return waiting + _because(line)


def _outage_end(line: Line) -> str:
    return f"{in_words(line['dependency'])} is back after {_took(line)}"


def _run_wait(line: Line) -> str:
    if line["on"] != "outage":
        return f"waiting for the {line['on']} {line['name']}"
    return f"waiting for {in_words(line['name'])}, down since {datetime.fromisoformat(line['since']).astimezone():%X}"


def _overflow(line: Line) -> str:
    what = "the prompt was refused as too long" if line["refused"] else "the context is nearly full"
    return f"{what} (about {count(line['tokens'], 'token')}, with room for {line['room']:,})"


def _compacted(line: Line) -> str:
    done = f"{count(line['shrunk'], 'result')} shrunk, {count(line['summarised'], 'message')} summarised"
    return f"compacted the context ({done})"


def _tool_result(line: Line) -> str:
    what = {
        "ok": f"returned {show_size(line['bytes'])}",
        "failed": "returned an error" + ", which --log-content shows" * line.keys().isdisjoint({"error", "result"}),
        "refused": "was not reached",
        "unknown": "gave no answer",
    }[line["outcome"]]
    return f"{_tool_name(line)} {what} ({_took(line)}){_because(line)}"


def _tool_progress(line: Line) -> str:
    done = f"{line['progress']:,.10g}" + (f" of {line['total']:,.10g}" if "total" in line else "")
    return f"{_tool_name(line)} is at {done}" + (f": {line['message']}" if "message" in line else "")


def _run_end(line: Line) -> str:
    totals = f"{count(line['steps'], 'model call')}, {_spent(line)}, " * bool(line["steps"]) + _took(line)
    return f"{line['workflow']} {line['status']} ({totals}), run {line['run_id']}{_because(line)}"


def _download(line: Line) -> str:
    bar = "#" * min(20 * line["bytes"] // line["total"], 20)
    return f"[{bar:.<20}] {show_size(line['bytes'])} of {show_size(line['total'])}, downloading {line['model']}"


def _store_open(line: Line) -> str:
    state = "new" if line["new"] else count(line["unfinished"], "unfinished run")
    return f"store: {line['place']} (generation {line['generation']}, {state})"


_PHRASES: dict[str, Callable[[Line], str]] = {
    "proc.start": lambda e: f"agentd {e['version']} started (pid {e['pid']}, run {e['run_id']})",
    "proc.ready": lambda e: "ready",
    "proc.exit": lambda e: f"exit {e['code']}, {e['status']}{_because(e)}",
    "mcp.connect": lambda e: f"connected to {e['server']} ({count(e['tools'], 'tool')}, MCP {e['protocol']})",
    "mcp.disconnect": lambda e: f"no connection to {e['server']}{_because(e)}",
    "mcp.stderr": lambda e: f"{e['server']} | {e['line']}",
    "mcp.tools_changed": lambda e: f"{e['server']} changed its tools, and now has {e['tools']}",
    "mcp.tools_stale": lambda e: f"cannot read the new tools of {e['server']}{_because(e)}",
    "mcp.tool_skipped": lambda e: f"skipped the tool {e['tool']} of {e['server']}{_because(e)}",
    "mcp.cursor_repeated": lambda e: f"{e['server']} gave the same cursor twice, so its list may be incomplete",
    "mcp.templates_unread": lambda e: f"cannot list the resource templates of {e['server']}{_because(e)}",
    "mcp.instructions_cut": lambda e: f"cut the instructions of {e['server']} to {count(e['limit'], 'character')}",
    "mcp.scope_needed": lambda e: f"{e['server']}{_because(e)}",
    "instruction.pulled": lambda e: f"pulled the instruction {e['digest']}",
    "local.load": lambda e: f"loading {e['model']}",
    "local.download": _download,
    "local.ready": lambda e: f"loaded {e['model']} (a window of {count(e['context_window'], 'token')}, {_took(e)})",
    "local.restart": lambda e: f"restarting {e['model']}{_because(e)}",
    "local.stderr": lambda e: f"{e['model']} | {e['line']}",
    "model.call": lambda e: (
        "asking the model for a summary" if "summary" in e else f"calling the model (step {e['step']})"
    ),
    "model.result": _model_result,
    "model.retry": lambda e: f"{e['endpoint']}{_because(e)}; retrying in {show_duration(e['delay_ms'] / 1000)}",
    "model.failover": lambda e: f"{e['endpoint']}{_because(e)}; trying the next endpoint",
    "model.breaker": _breaker,
    "model.warning": lambda e: f"{e['endpoint']}: {e['problem']}",
    "model.adapted": lambda e: f"{e['endpoint']} refused a request, and took it with {e['change']} ({e['error']})",
    "model.overflow": _overflow,
    "context.compacted": _compacted,
    "tool.call": lambda e: f"calling {_tool_name(e)}",
    "tool.progress": _tool_progress,
    "tool.result": _tool_result,
    "tool.refused": lambda e: f"refused a call to {_tool_name(e)}{_because(e)}",
    "dry_run.change": lambda e: f"dry run: would {e['action']}" + f"  {e.get('details')}" * ("details" in e),
    "run.start": lambda e: f"{e['workflow']} started by {e['by']}, run {e['run_id']}",
    "run.sleep": lambda e: f"sleeping for {_took(e)}",
    "run.wait": _run_wait,
    "run.resume": lambda e: f"resuming run {e['run_id']}",
    "run.recorded": lambda e: f"run {e['run_id']} has already ended as {e['status']}, so it is not run again",
    "run.end": _run_end,
    "step.end": lambda e: f"{e['workflow']}: step {e['step']} {e['status']}{_because(e)}",
    "request.open": lambda e: f"request {e['id']} waits for a person" + f" to approve {e.get('tool')}" * ("tool" in e),
    "request.close": lambda e: f"request {e['id']} {e['verdict']}" + f" by {e.get('by')}" * ("by" in e) + _because(e),
    "call.in_doubt": lambda e: f"the call {e['key']} was in flight when agentd stopped, and may have run",
    "secret.redacted": lambda e: f"{e['workflow']}: a secret in its data was replaced by {e['marker']}",
    "store.open": _store_open,
    "store.error": lambda e: str(e["error"]),
    "store.config_changed": lambda e: (
        "the settings have changed since the last start"
        + "; unfinished runs keep their old definitions" * bool(e["unfinished"])
    ),
    "trigger.armed": lambda e: (
        f"{e['workflow']} is " + (f"next due at {e['due']}" if "due" in e else "never due again")
    ),
    "trigger.skipped": lambda e: f"{e['workflow']} skipped {count(e['missed'], 'time')}, since {e['reason']}",
    "clock.step": lambda e: (
        f"the clock was set {'forward' if e['step_ms'] > 0 else 'back'} by {show_duration(abs(e['step_ms']) / 1000)}"
    ),
    "store.wait": lambda e: f"waiting for the store, which is in use by {e['holder']}",
    "subscription.unreadable": lambda e: f"cannot read {e['uri']} on {e['server']}{_because(e)}",
    "subscription.up": lambda e: f"subscribed to {e['uri']} on {e['server']}",
    "subscription.lost": lambda e: f"no subscription to {e['uri']} on {e['server']}{_because(e)}",
    "outage.start": _outage_start,
    "outage.end": _outage_end,
    "budget.wait": lambda e: f"the budget is spent; waiting {_took(e)} for the next window, or for a higher one",
    "budget.degrade": lambda e: f"the budget is spent, so the call goes to the model {e['model']}",
    "model.unpriced": lambda e: f"no limit on cost counts this reply: {e.get('model', 'its model')} has no known price",
    "prices.error": lambda e: f"cannot read the price list{_because(e)}",
    "pressure.shed": lambda e: f"holding back {e['workflow']} ({e['priority']} priority): {e['reason']}",
    "pressure.clear": lambda e: "the pressure has cleared",
    "config.reloaded": lambda e: "reloaded the settings",
    "config.reload.invalid": lambda e: f"kept the old settings{_because(e)}",
    "cgroup.unavailable": lambda e: str(e["error"]),
    "proc.paused": lambda e: "paused: no run executes until `agentd runs resume`",
    "proc.drain": lambda e: f"draining for up to {show_duration(e['timeout_ms'] / 1000)}; signal again to kill",
    "drain.cut": lambda e: f"stopped {count(e['runs'], 'run')} in mid-step, to go on at the next start",
    "drain.lost": lambda e: f"lost {count(e['runs'], 'unfinished run')}, since the store is in memory",
    "store.recovered": lambda e: f"the store is back after {_took(e)}",
    "a2a.listen": lambda e: f"listening on {e['url']}" + f", with the web client at {e.get('ui')}" * ("ui" in e),
    "webhooks.listen": lambda e: f"listening for webhooks on {e['url']}",
    "access.denied": lambda e: f"turned away a request from {e['caller']}{_to_path(e)}{_because(e)}",
    "tls.reloaded": lambda e: f"loaded the renewed certificate {e['cert']}",
    "client.signed_out": lambda e: f"{e['principal']} signed out",
    "client.paired": lambda e: f"a client paired as {e['principal']}",
    "peer.send": lambda e: f"sending a message to the peer {e['peer']}",
    "peer.retry": lambda e: f"peer {e['peer']}{_because(e)}; retrying in {show_duration(e['delay_ms'] / 1000)}",
    "peer.uncancelled": lambda e: f"the task {e['task']} may still be running at the peer {e['peer']}{_because(e)}",
    "command": lambda e: f"{e['op']} by {e['by']}",
    "notify.sent": lambda e: f"told {e['channel']} of {count(e['messages'], e['on'] + ' event')}",
    "notify.retry": lambda e: (
        f"{e['channel']}{_because(e)}"
        + (f" Retrying in {show_duration(e['delay_ms'] / 1000)}" if "delay_ms" in e else "")
    ),
    "notify.failing": lambda e: f"{e['channel']} keeps failing, with {e['messages']:,} waiting{_because(e)}",
    "notify.unsent": lambda e: f"could not send {count(e['messages'], 'message')} to {e['channel']}",
    "notify.dropped": lambda e: f"gave up {count(e['messages'], 'message')}{_because(e)}",
    "heartbeat.error": lambda e: f"cannot ping the heartbeat URL{_because(e)}",
    "config.warning": lambda e: str(e["problem"]),
}
