"""Each test that runs a `Flow` runs on both engines."""

import inspect
import re
from contextlib import ExitStack, closing

import pytest

from tests.support.flows import Flow
from tests.support.postgres import shared_postgres
from tests.support.temporal import ENGINES, shared_server


def pytest_generate_tests(metafunc):
    makes_flows = any(getattr(each, "__module__", "") == Flow.__module__ for each in vars(metafunc.module).values())
    source = inspect.getsource(metafunc.function)
    if makes_flows and re.search(r"\b(run|Flow)\(|\bflow\b", source) and "@local_only" not in source:
        metafunc.parametrize("engine", ENGINES, indirect=True)


@pytest.fixture(autouse=True)
def engine(request, monkeypatch):
    with ExitStack() as stack:
        if (kind := getattr(request, "param", "local")) == "temporal":
            from tests.support.fleet import FleetSupervisor

            servers = shared_server(request).address, shared_postgres(request).url
            monkeypatch.setattr(Flow, "engine", lambda it: stack.enter_context(closing(FleetSupervisor(it, *servers))))
        yield kind
