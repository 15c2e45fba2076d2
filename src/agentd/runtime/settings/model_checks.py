"""Checks of the named models and the budget against the rest of the settings."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from agentd.base.errors import suggest
from agentd.base.urls import is_loopback, show_url
from agentd.base.wire import has_model_in_path
from agentd.config.validation import Location, Problem
from agentd.config.warnings import warn
from agentd.runtime.settings.intelligence import DEFAULT, Access, IntelligenceSettings, base_and_dialect, origin_of_url
from agentd.runtime.settings.root import Settings

if TYPE_CHECKING:
    from agentd.workflow.steps.models import ModelStep

HOW_TO_PRICE = "Give it `pricing`, which is {input: 0, output: 0} for a model that is free."
_BUDGET = "intelligence", "budget"


def check_models(settings: Settings, broken: set[str]) -> Iterator[Problem]:
    intelligence = settings.intelligence
    for name, model in {DEFAULT: intelligence, **intelligence.models}.items():
        if model.token and model.token_file:
            at = _place_of(name)
            yield (*at, "token_file"), f"give this or {'.'.join(map(str, at))}.token, not both."
    if "intelligence" in broken:
        return
    if "workflows" not in broken and not intelligence.endpoints and _needs_default(settings):
        yield (), "no model endpoint. Give --intelligence URL, or intelligence.endpoints in a file."
    yield from _check_inheritance(intelligence)
    yield from _check_identities(intelligence)
    _warn_of_endpoints_left_out(intelligence)
    yield from _check_budget(settings, broken)
    for at, name in _mentions(settings):
        if name not in intelligence.models:
            yield at, f"intelligence.models has no {name!r}. {suggest(name, intelligence.models)}"
    for name, model in intelligence.named().items():
        if not all(each.pricing or model.pricing or model.may_be_listed(each) for each in model.endpoints):
            problem = f"needs {'.'.join(map(str, _place_of(name)))}.pricing, for every endpoint."
            yield from ((at, f"{problem} Behind a gateway, `provider` will do.") for at in cost_limits(settings))


def cost_limits(settings: Settings) -> Iterator[Location]:
    for number, window in enumerate(settings.intelligence.budget.windows):
        if window.cost:
            yield *_BUDGET, "windows", number, "cost"
    if settings.limits.run.cost:
        yield "limits", "run", "cost"
    for number, workflow in enumerate(settings.workflows):
        for place, holder in [((), workflow), *workflow.walk()]:
            if getattr(getattr(holder, "limits", None), "cost", None):
                yield "workflows", number, *place, "limits", "cost"


def _place_of(name: str) -> Location:
    return ("intelligence", "models", name) if name else ("intelligence",)


def _model_steps(settings: Settings) -> Iterator[tuple[Location, "ModelStep"]]:
    for number, workflow in enumerate(settings.workflows):
        from agentd.workflow.steps.models import ModelStep  # With no workflow, the checks need none of the agent.

        for place, step in workflow.walk():
            if isinstance(step, ModelStep):
                yield ("workflows", number, *place), step


def _needs_default(settings: Settings) -> bool:
    """A step with `to` talks to a subagent that has its model already."""
    unnamed = (step for _, step in _model_steps(settings) if step.model is None)
    return not settings.workflows or any(getattr(step, "to", None) is None for step in unnamed)


def _mentions(settings: Settings) -> Iterator[tuple[Location, str]]:
    """Each place that names a model."""
    found: list[tuple[Location, str | None]] = [
        ((*_BUDGET, "degrade_to"), settings.intelligence.budget.degrade_to),
        (("agent", "subagent_model"), settings.agent.subagent_model),
        (("agent", "compaction_model"), settings.agent.compaction_model),
        *(((*at, "model"), step.model) for at, step in _model_steps(settings)),
    ]
    yield from ((at, name) for at, name in found if name is not None)


def _check_budget(settings: Settings, broken: set[str]) -> Iterator[Problem]:
    budget = settings.intelligence.budget
    if budget.degrades and budget.degrade_to is None:
        yield _BUDGET, "needs degrade_to, which names one of intelligence.models."
    if budget.degrade_to is not None and not budget.degrades:
        yield (*_BUDGET, "degrade_to"), "would do nothing, since no window has on_exhausted: degrade."
    names = [each.name for each in settings.workflows] + (["conversation"] if settings.converses else [])
    for number, window in enumerate(budget.windows):
        at = *_BUDGET, "windows", number
        if window.workflow not in (None, *names) and not broken & {"workflows", "a2a"}:
            yield (*at, "workflow"), f"no workflow is named {window.workflow!r}. {suggest(str(window.workflow), names)}"


def _check_identities(intelligence: IntelligenceSettings) -> Iterator[Problem]:
    for name, model in {DEFAULT: intelligence, **intelligence.models}.items():
        at = _place_of(name)
        holders = [(at, model.access_to())]
        holders += (((*at, "endpoints", n), Access(it.token, it.auth)) for n, it in enumerate(model.endpoints))
        for place, (token, auth) in holders:
            if auth and token:
                yield (*place, "auth"), "give this or a token, not both."
            if auth and (advice := auth.missing_extra()):
                yield (*place, "auth", "kind"), advice
    for name, model in intelligence.named().items():
        for each in model.endpoints:
            url, dialect = base_and_dialect(each.url.value, each.dialect or model.dialect)
            if has_model_in_path(url, dialect) and not (each.model or model.model):
                yield _place_of(name), f"needs a model, since {show_url(url)} lists none."


def _warn_of_endpoints_left_out(intelligence: IntelligenceSettings) -> None:
    """Or the first sign of it would be a refusal, on the day that the endpoint is needed."""
    for name, model in {DEFAULT: intelligence, **intelligence.models}.items():
        for each in model.endpoints:
            if not each.host or each.token or each.auth or each.headers or is_loopback(each.url.value):
                continue
            withheld = [f"headers.{header}" for header in model.headers if header not in model.headers_for(each)]
            if any(model.access_to()) and not any(model.access_to(each)):
                withheld.append("auth" if model.auth else "token")
            for key in withheld:
                place = ".".join(map(str, (*_place_of(name), key)))
                warn(f"{place} is not sent to {each.host}, which is another host. Give each endpoint its own.")


def _check_inheritance(intelligence: IntelligenceSettings) -> Iterator[Problem]:
    hosts = {origin_of_url(each.url.value) for each in intelligence.endpoints}
    for name, model in intelligence.models.items():
        if model.endpoints:
            continue
        if not hosts:
            yield _place_of(name), "needs endpoints, since intelligence has none to give it."
        for key in ("token", "token_file", "auth", "headers"):
            if getattr(model, key) and len(hosts) > 1:
                yield (*_place_of(name), key), "would go to several hosts. Give this model its own endpoints."
