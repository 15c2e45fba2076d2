"""Trying each model endpoint, with one short call that a worker makes as it would for a run."""

import asyncio
import re
import time
from contextlib import nullcontext

from msgspec.structs import replace

from agentd.app.doctor.check import Check
from agentd.app.inspection import Inspection
from agentd.base import wire
from agentd.base.authorized import Authorized
from agentd.base.effects import AskModel
from agentd.base.identity import NO_CREDENTIAL
from agentd.base.messages import ToolSpec, User
from agentd.base.outcomes import Failure, Reply
from agentd.base.units import show_duration
from agentd.base.urls import show_url
from agentd.config.local import LOCAL, PREFIXES, SCRIPTED
from agentd.runtime.effects.authorize import authorize
from agentd.runtime.effects.billing import missing_prices
from agentd.runtime.effects.endpoints import Breakers
from agentd.runtime.effects.local_models import LocalModels, ModelDown
from agentd.runtime.effects.price_list import PriceList
from agentd.runtime.effects.worker_pool import WorkerPool
from agentd.runtime.effects.worker_process import Request
from agentd.runtime.effects.workers import WorkerHandle
from agentd.runtime.settings.intelligence import DEFAULT, EndpointSettings, ModelSettings
from agentd.runtime.settings.model_auth import ModelAuth
from agentd.runtime.settings.root import Settings

PATIENCE = 60.0
_HOW_TO_SIGN_IN = {
    "aws": "Run `aws sso login`, set AWS_PROFILE or AWS's keys, or give this machine a role.",
    "google": "Run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS.",
    "azure": "Run `az login`, set AZURE_CLIENT_ID and its kin, or give this machine a managed identity.",
    "oauth2": "Correct intelligence.auth.",
}
_RIGHTS = {
    "aws": "Check intelligence.auth.region, and allow it bedrock:InvokeModelWithResponseStream on the model.",
    "google": "Give it the role Vertex AI User in the URL's project.",
    "azure": "Give it the role Cognitive Services OpenAI User on the resource.",
    "oauth2": "Check intelligence.auth.scopes.",
}
_QUESTION = User("This is a test of the connection. Reply with the word OK.")
_TOOL = ToolSpec("unused", "Do not call this.", {"type": "object", "properties": {}})
"""Some models answer a plain question, and refuse a request that has tools."""


async def check_models(inspection: Inspection, beside_supervisor: bool) -> list[Check]:
    """All at once, but for `local:` ones, of which memory may hold only one."""
    memory = asyncio.Lock()

    async def check(name: str, model: ModelSettings, endpoint: EndpointSettings) -> Check:
        async with memory if endpoint.url.value.startswith(LOCAL) else nullcontext():
            return await _check_named(inspection, name, model.with_only(endpoint), beside_supervisor)

    models = inspection.settings.intelligence.named().items()
    checks = await asyncio.gather(*(check(name, model, each) for name, model in models for each in model.endpoints))
    missing = await missing_prices(inspection.settings, PriceList(inspection.kernel, inspection.owner, inspection.log))
    return [*checks, *(Check("prices", "failed", problem) for problem in missing)]


async def _check_named(inspection: Inspection, name: str, alone: ModelSettings, beside_supervisor: bool) -> Check:
    """A named model is tried in the default's place, and its advice then names its own settings."""
    check = await _check(inspection, alone, beside_supervisor)
    if name == DEFAULT:
        return check
    fix = re.sub(r" \(AGENTD_\w+\)", "", check.fix or "").replace("intelligence.", f"intelligence.models.{name}.")
    return replace(check, message=f"{name}: {check.message}", fix=fix or None)


async def _check(inspection: Inspection, alone: ModelSettings, beside_supervisor: bool) -> Check:
    settings, [endpoint] = inspection.settings, alone.endpoints
    url = endpoint.url.value
    shown = url if url.startswith(PREFIXES) else show_url(url)
    if beside_supervisor and url.startswith(LOCAL):
        return Check("model", "skipped", f"{shown} is loaded by the running instance, and memory may not hold two")
    intelligence = settings.intelligence.model_copy(update=dict(alone) | {"models": {}})
    settings = settings.model_copy(update={"intelligence": intelligence})
    embedded = LocalModels(inspection.kernel, inspection.owner, inspection.log)
    try:
        embedded.start(settings)
        settings = await embedded.resolve(settings)
        if url.startswith(SCRIPTED):  # A script knows only its own task.
            return Check("model", "ok", f"{shown} loads")
        began, answer = time.monotonic(), await _ask(inspection, settings)
    except ModelDown as error:
        return Check("model", "failed", str(error), "Mend the file, or name another in intelligence.endpoints.")
    finally:
        embedded.close()
    if isinstance(answer, Failure):
        return _diagnosis(answer, shown, endpoint.model or alone.model, alone.access_to(endpoint).auth)
    if not isinstance(answer, Reply):
        return Check("model", "failed", f"{shown} has no room for one line", "Raise intelligence.context_window.")
    model = answer.model or endpoint.model or alone.model or "its model"
    return Check("model", "ok", f"{model} at {shown} answered in {show_duration(time.monotonic() - began)}")


async def _ask(inspection: Inspection, settings: Settings) -> wire.Answer:
    log, tools = inspection.log, (_TOOL,) if settings.mcp.servers else ()
    authorized = authorize(AskModel((_QUESTION,), on_overflow="fail"), inspection.gate.call_policy, None, time.time())
    assert isinstance(authorized, Authorized), "only a budget can refuse it"
    pool = WorkerPool(inspection.kernel, inspection.owner, settings, log)
    handle = WorkerHandle(1, pool, log)
    try:
        request = Request([_QUESTION], tools, authorized, Breakers(log), None, "once", {}, lambda _: None)
        return await handle.ask(request, PATIENCE)
    finally:
        handle.vacate()
        pool.close()


def _diagnosis(failure: Failure, url: str, model: str | None, auth: ModelAuth | None) -> Check:
    said, kind = failure.message.removeprefix(f"{url}: "), failure.trouble and failure.trouble.kind
    if failure.status in ("deadline", "killed"):
        found, fix = f"gave no answer within {show_duration(PATIENCE)}", "If it is loading a model, try again."
    elif auth and said.startswith(NO_CREDENTIAL):
        found = f"has no credential from {auth.kind}{said.removeprefix(NO_CREDENTIAL)}"
        fix = _HOW_TO_SIGN_IN[auth.kind] if kind == "account" else "Check that its issuer can be reached from here."
    elif auth and kind == "account":
        found, fix = f"refuses the {auth.kind} identity: {said}", _RIGHTS[auth.kind]
    elif kind == "unreachable":
        found, fix = f"cannot be reached: {said}", "Start it, or correct intelligence.endpoints (AGENTD_INTELLIGENCE)."
    elif kind == "account":
        found = f"refuses the key: {said}"
        fix = "Correct intelligence.token (AGENTD_INTELLIGENCE_TOKEN), and check the account's credit."
    elif kind == "busy":
        found, fix = f"is busy: {said}", "Try again. A run would wait for it."
    elif kind is None and (re.search(r"\bmodels?\b", said, re.IGNORECASE) or (model and model in said)):
        found = f"refuses the model {model}: {said}" if model else f"needs to be told which model: {said}"
        fix = "Set intelligence.model (AGENTD_MODEL) to one that it has, and that can call tools."
    else:
        found, fix = f"refuses a call: {said}", "Check the URL, which often ends in /v1, and intelligence.dialect."
    return Check("model", "failed", f"{url} {found}", fix)
