"""A run's events in words, for `agentd runs show` and for the clients."""

from collections.abc import Iterator
from datetime import datetime
from itertools import takewhile

from agentd.base.exact import blocks_of_corrections
from agentd.base.outages import in_words
from agentd.base.outcomes import Correction
from agentd.base.text import count
from agentd.base.units import show_duration
from agentd.base.values import Json, as_text


def tell(event: Json) -> Iterator[tuple[str | None, str]]:
    """Lines for an event, each with the status that colours it."""
    match event:
        case {"type": "run.defined"}:
            day = datetime.fromisoformat(event["ts"]).astimezone()
            yield None, f"workflow {event['workflow']['name']}, on {day:%Y-%m-%d}"
        case {"type": "run.started"}:
            yield None, f"started by {event['by']}{_shown(event.get('inputs') or event.get('payload'))}"
        case {"type": "run.retried"}:
            afresh = [key for key in event["reopened"].get("afresh", ()) if key[0] != "@" and "+" not in key]
            yield "running", f"retried by {event['by']}" + (f", doing {', '.join(afresh)} again" if afresh else "")
        case {"type": "step.reopened"}:
            yield None, "tried again, from where it failed"
        case {"type": "step.started"}:
            yield None, f"{event['kind']} began"
        case {"type": "step.ended" | "run.ended", "status": status} if status != "pruned" or event.get("error"):
            what = "run " * (event["type"] == "run.ended") + status + " from the cache" * event.get("cached", False)
            yield status, what + _shown(event.get("error") or event.get("output"))
        case {"type": "effect.requested"}:
            yield from ((None, text) for text in _intent(event["effect"], event))
        case {"type": "effect.resolved", "outcome": {"value": {"run": run, "age": age}}} if _is_lookup(event):
            yield None, f"not run: the run {run} cached its output {show_duration(round(age))} earlier"
        case {"type": "effect.resolved"}:
            yield from _outcome(event["outcome"])
        case {"type": "effect.abandoned"}:
            yield None, "given up"
        case {"type": "context.compacted", "shrunk": shrunk, "summarised": summarised}:
            yield None, f"compacted: {count(shrunk, 'result')} shrunk, {count(summarised, 'message')} summarised"
        case {"type": "call.refused"}:
            yield "failed", f"{event['tool']} refused: {event['reason']}"
        case {"type": "run.signalled"}:
            yield None, f"signal {event['name']} from {event['by']}{_shown(event.get('payload'))}"
        case {"type": "subagent.steered"}:
            yield None, f"{event['by']} says: {event['message']}" if "message" in event else f"killed by {event['by']}"
        case {"type": "run.refreshed", "started": started}:
            yield None, f"read its resource again{_shown(started.get('payload'))}"
        case {"type": "run.clock_set", "seconds": seconds}:
            yield None, f"the clock was set {'forward' if seconds > 0 else 'back'} by {show_duration(abs(seconds))}"
        case {"type": "run.idled", "seconds": seconds} if seconds >= 1:
            yield None, f"was not running for {show_duration(seconds)}"


def _with_files(message: Json) -> str:
    names = [each.get("name") or each["media_type"] for each in message.get("attachments", ())]
    return f"[with {', '.join(names)}] {message['text']}" if names else str(message["text"])


def _intent(effect: Json, event: Json) -> Iterator[str]:
    match effect["type"]:
        case "ask_model":
            news = takewhile(lambda each: each["role"] != "assistant", reversed(effect["messages"]))  # Not the history.
            yield from reversed([f"to the model: {_with_files(each)}" for each in news if each["role"] == "user"])
        case "call_tool":
            yield f"call {effect['server']}.{effect['tool']} {as_text(effect['arguments'])}"
        case "read_resource":
            yield f"read {effect.get('uri', 'the resources')} on {effect['server']}"
        case "send_http":
            yield f"{effect['method']} " + "".join(part if isinstance(part, str) else "***" for part in effect["url"])
        case "call_peer" if effect["op"] != "follow":
            said = " ".join(as_text(part.get("text", part.get("data"))) for part in effect.get("parts", ()))
            doing = {"send": "to", "find": "look for the task at", "cancel": "cancel the task at"}[effect["op"]]
            yield f"{doing} the peer {effect['peer']}{_shown(said or None)}"
        case "read_skill":
            yield f"read {effect.get('file', 'the instructions')} of the skill {effect['name']}"
        case "ask_person":
            yield f"request {event['request']}: {effect['question']} {effect.get('reason', '')}".rstrip()
        case "sleep" if not effect.get("is_timeout"):
            yield f"sleep until {datetime.fromtimestamp(effect['until']):%Y-%m-%d %H:%M:%S}"
        case "await_signal":
            yield f"wait for the signal {effect['name']}"
        case "await_resource":
            yield f"wait for {effect['uri']} on {effect['server']}"
        case "await_run":
            yield f"wait for the run {effect['run']}"
        case "await_recovery":
            since = datetime.fromtimestamp((outage := effect["outage"])["since"])
            yield f"wait for {in_words(outage['dependency'])}, down since {since:%Y-%m-%d %H:%M:%S}"
        case "use_memory":
            yield f"memory {effect['op']} {effect['key']}"
        case "write_cache":
            yield f"cache the output for {show_duration(effect['ttl'])}"
        case "define_workflow":
            yield f"define the workflow {effect['definition'].get('name')}"


def _outcome(outcome: Json) -> Iterator[tuple[str | None, str]]:
    match outcome["type"]:
        case "reply":
            message, usage = outcome["message"], outcome["usage"]
            tokens = usage.get("input_tokens", 0) + usage.get("output_tokens", 0)
            said = message.get("text") or "calls " + ", ".join(each["name"] for each in message.get("calls", ()))
            yield None, f"model ({count(tokens, 'token')}): {said}"
        case "tool_output":
            yield ("failed" if "error" in outcome else None, f"{outcome.get('error', 'result')}: {outcome['text']}")
        case "peer_task":
            yield None, f"the peer's task: {outcome['state']}{_shown(outcome.get('said') or outcome.get('output'))}"
        case "overflow":
            yield None, f"about {count(outcome['tokens'], 'token')} to send, with room for {outcome['room']:,}"
        case "tools_changed":
            yield None, "the servers' tools have changed"
        case "unavailable":
            yield "waiting", f"{in_words(outcome['outage']['dependency'])} is down: {outcome['outage']['cause']}"
        case "deferred":
            instead = f", so the model {outcome['instead']} is called" if "instead" in outcome else ""
            yield "waiting", f"the budget is spent{instead}"
        case "needs_approval":
            yield "waiting", "held for approval"
        case "in_doubt":
            yield "waiting", "in doubt: agentd stopped during the call"
        case "decision":
            by = f" by {outcome['by']}" if "by" in outcome else ""
            answer = outcome.get("reason") or (None if outcome.get("value") is True else outcome.get("value"))
            yield None, outcome["verdict"] + by + _shown(answer)
            for block in blocks_of_corrections([Correction(**each) for each in outcome.get("corrections", ())]):
                yield None, f"corrected {block.label}:"
                yield from ((None, f"{sign} {text}") for sign, text in block.lines if sign in "-+")
        case "failure":
            yield "failed", outcome["message"]


def _is_lookup(event: Json) -> bool:
    return bool(event["key"].endswith("/#lookup"))


def _shown(value: Json) -> str:
    return "" if value in (None, {}) else f": {as_text(value)}"
