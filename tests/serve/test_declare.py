import subprocess
import sys

import pytest

from agentd import Rejected, interrupt, node, resource, step, tool
from agentd.testing import answering

TYPED = """
from typing import assert_type
from agentd import Rejected, interrupt, node, resource, step, tool

@tool
def bare(a: int) -> str:
    return str(a)

@tool(idempotent=True, name="state.put")
async def marked(a: int) -> int:
    return a

@resource("shop://stock")
def stock() -> list[int]:
    return [1]

@node
async def main(a: int) -> int:
    try:
        interrupt("shop::buy", "Buy?", assert_type(step(bare, a), str))
    except Rejected:
        stock.changed()
    return assert_type(await step(marked, a=a), int)

assert_type(stock(), list[int])
bare("one")  # type: ignore[arg-type]
step(bare, "one")  # type: ignore[arg-type]
"""


def test_declaring_loads_nothing_heavy():
    code = "import sys; from agentd import Rejected, interrupt, node, resource, step, tool; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "agentd.serve.declare" in loaded
    assert not {"pydantic", "mcp", "msgspec", "asyncio"} & set(loaded)


@pytest.mark.slow
def test_a_typed_module_passes_strict_mypy_and_keeps_its_types(tmp_path):
    (tmp_path / "shop.py").write_text(TYPED)
    command = [sys.executable, "-m", "mypy", "--strict", "shop.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_functions_stay_callable():
    for mark in tool, tool(name="twice"), node:

        def double(a):
            return a * 2

        assert mark(double) is double
    assert step(double, a=2) == 4
    assert resource("shop://stock")(lambda: 3)() == 3


@pytest.mark.parametrize(("misuse", "advice"), [(lambda: tool("add"), "name='add'"), (lambda: resource(len), "URI")])
def test_a_misused_decorator_says_how_to_use_it(misuse, advice):
    with pytest.raises(TypeError, match=advice):
        misuse()


def test_an_interrupt_outside_a_node_is_never_an_approval():
    with pytest.raises(RuntimeError, match="answering"):
        interrupt("shop::buy", "Buy?")


@pytest.mark.parametrize("refusal", [Rejected, Rejected("no")])
def test_answering_stands_in_for_the_person(refusal):
    with answering("yes", refusal) as asked:
        assert interrupt("a", "First?", 1) == "yes"
        with pytest.raises(Rejected):
            interrupt("b", "Second?")
        with pytest.raises(AssertionError, match="no answer is left"):
            interrupt("c", "Third?")
    assert asked[:2] == [("a", "First?", 1), ("b", "Second?", None)]


@pytest.mark.anyio
async def test_an_interrupt_inside_a_step_fails_in_a_test_as_it_would_when_served():
    async def ask():
        return interrupt("a", "Well?")

    with answering(True, True):
        with pytest.raises(RuntimeError, match="outside any step"):
            step(interrupt, "a", "Well?")
        with pytest.raises(RuntimeError, match="outside any step"):
            await step(ask)
