import pytest

from agentd.base.errors import ConfigError
from agentd.serve.loading import load_module
from tests.support.modules import passing_imports

pytest_plugins = "tests.support.modules"


def test_only_what_is_decorated_is_served(shop):
    service = shop.serve("""
        @tool(name="state.put")
        def put(): ...
        alias = put
        def private(): ...
        @node
        def main(): ...
        @resource("shop://stock")
        def stock(): ...
    """)
    assert (list(service.offers), list(service.resources)) == (["state.put", "main"], ["shop://stock"])


@pytest.mark.parametrize(
    ("source", "problem"),
    [
        ("x = 1", "nothing to serve"),
        ("def f(:", r"shop.py:\d+: SyntaxError"),
        ("\0", "null bytes. Save it as UTF-8"),
        ("raise SystemExit(0)", "cannot be imported: SystemExit"),
        ("def connect(): import absent\nconnect()", r"shop.py:\d+: .* in connect: No module named 'absent'"),
        ("@tool\ndef f(a: 'Absent'): ...", r"shop.py:\d+: f: parameter a: .*'Absent' is not defined"),
        ("@tool\ndef f() -> asyncio.Lock: ...", "f: the return type: "),
        ("import pydantic\n@tool\ndef f(a: str = pydantic.Field(pattern='(')): ...", "f: parameter a: "),
        ("@tool\ndef f(*rest): ...", "f: parameter rest: "),
        ("@tool\ndef f(): yield", "generator"),
        ("@tool(description=1)\ndef f(): ...", "description must be text"),
        ("@resource('a:b', description=1)\ndef f(): ...", "description must be text"),
        ("@tool(name='a/b')\ndef f(): ...", "'a/b' is not a name"),
        ("@tool\ndef f(): ...\n@node(name='f')\ndef g(): ...", "g: another function is already served as 'f'"),
        ("@node\n@tool(destructive=True)\ndef f(): ...", r"shop.py:\d+: .*f is marked twice"),
        ("def f(): ...\na, b = tool(name='a')(f), tool(name='b')(f)", "f is marked twice"),
        ("@resource('a:b')\ndef f(a): ...", "f: parameter a: "),
    ],
)
def test_a_module_that_cannot_be_served_says_where_and_why(shop, source, problem):
    with pytest.raises(ConfigError, match=problem):
        shop.serve(source)


def test_a_name_may_have_128_characters(shop):
    assert list(shop.serve("@tool(name='n' * 128)\ndef f(): ...").offers) == ["n" * 128]
    with pytest.raises(ConfigError, match="up to 128"):
        shop.serve("@tool(name='n' * 129)\ndef f(): ...")


def test_a_wrapper_of_a_served_function_may_be_served_in_its_own_way(shop):
    service = shop.serve("""
        import functools
        @tool
        def add(a: int, b: int): ...
        wrapped = tool(name="plus")(functools.wraps(add)(lambda a, b: add(a, b)))
        bound = tool(name="next")(functools.partial(add, b=1))
    """)
    assert list(service.offers) == ["add", "plus", "next"]


def test_a_module_may_import_a_neighbour_and_the_package_that_it_is_named_for(tmp_path):
    (tmp_path / "prices.py").write_text("TEA = 3")
    file = tmp_path / "shiv.py"
    file.write_text("import agentd, shiv, prices\n@agentd.tool\ndef f(): return prices.TEA, shiv.__package__")
    with passing_imports(tmp_path):
        assert load_module(file).functions["f"].code() == (3, "shiv")


@pytest.mark.parametrize("decorator", ["tool", "node"])
def test_a_given_description_replaces_the_docstrings_but_not_those_of_parameters(shop, decorator):
    source = f"""
        @{decorator}(description="Given.")
        def f(a: int):
            'Written.\\n\\n:param a: A number.'
    """
    offer = shop.serve(source).offers["f"]
    assert (offer.description, offer.input_schema["properties"]["a"]["description"]) == ("Given.", "A number.")


def test_a_resource_takes_a_description(shop):
    service = shop.serve(
        "@resource('a:b', description='Given.')\ndef f(): 'Written.'\n@resource('a:c')\ndef g(): 'Written.'"
    )
    assert [each.description for each in service.resources.values()] == ["Given.", "Written."]
