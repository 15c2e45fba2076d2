import re
from graphlib import TopologicalSorter

import grimp
import pytest

from agentd.testing import Call
from tests.support.command import job


def test_no_module_imports_itself_by_way_of_others():
    """Imports in functions and under `TYPE_CHECKING` count. A `CycleError` names the modules of the circle."""
    graph = grimp.build_graph("agentd", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    order = list(TopologicalSorter(imports).static_order())
    assert order.index("agentd.workflow.agent.toolbox") < order.index("agentd.workflow.agent.loop")


def imported_by(agentd, *arguments):
    """The modules that a command imports in its own process, and the command once it has ended."""
    done = agentd.run(*arguments, env={"PYTHONPROFILEIMPORTTIME": "1"})
    return set(re.findall(r"^import time:.*\| +(\S+)$", done.stderr, re.MULTILINE)), done


@pytest.mark.slow
def test_a_job_with_one_tool_imports_no_feature_that_it_does_not_use(agentd, model, servers):
    server = servers.stub("http")
    scripted = model([Call("stub__echo", {"text": "hi"}), "Done."])
    modules, done = imported_by(agentd, *job(scripted, *server.flags))
    assert (done.code, server.called) == (0, ["echo"]), done
    assert "mcp.client.session" in modules
    libraries = "apprise", "cel_expr_python", "cryptography", "genai_prices", "jsonschema", "psycopg", "rich", "ruamel"
    servers_of_http = "starlette", "uvicorn"
    ours = "agentd.fleet", "agentd.listener", "agentd.models", "agentd.serve", "agentd.workflow.steps.data"
    assert modules & {*libraries, *servers_of_http, *ours} == set()


def test_a_bad_config_is_refused_before_the_supervisor_is_imported(agentd):
    modules, done = imported_by(agentd, "-c", agentd.config("agent: {instruction: Hi.}\nlimits: {run: {stpes: 5}}"))
    assert done.code == 2, done
    assert "agentd.app.settings" in modules
    ours = "agentd.journal.journal", "agentd.runtime.runs.manager", "agentd.workflow.agent.loop"
    assert modules & {"asyncio", "sqlite3", "mcp", *ours} == set()
