from contextlib import suppress

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentd.base.effects import SecretRef
from agentd.base.outcomes import ToolOutput
from agentd.workflow.cel import DataError
from agentd.workflow.templates import Template, verbatim
from tests.support.flows import run, tool, value

SCOPE = {
    "inputs": {"n": 3, "list": [1, {"a b": None}], "text": "a/b?c", "up": ".."},
    "config": {"base": "https://h/v1"},
}


@pytest.mark.parametrize(
    ("source", "rendered"),
    [
        ("{{inputs.n}}", 3),
        ("{{ inputs.list[-1] }}", {"a b": None}),
        ('{{inputs.list.1["a b"]}}', None),
        ("n={{inputs.n}} {{inputs.list}}", 'n=3 [1,{"a b":null}]'),
        ({"deep": ["{{inputs.n}}", 1]}, {"deep": [3, 1]}),
        ("{{inputs.no | 7}}", 7),
        ("{{inputs.no.deeper | none yet}}", "none yet"),
        ("{{inputs.no | {}}}", {}),
        ('{"n": {{inputs.n}}}', '{"n": 3}'),
        ('{{"{{"}}inputs.n}}', "{{inputs.n}}"),
        ("CEL: inputs.n + 1", 4),
    ],
)
def test_a_template_renders(source, rendered):
    assert Template(source).render(SCOPE) == rendered


@pytest.mark.parametrize(
    ("path", "told"),
    [
        ("nope.x", "there is no 'nope'. Choose from: list, n, text, up."),
        ("lists", "Did you mean 'list'?"),
        ("list[2]", "there is no 2 in a list of 2 items."),
        ("text.name", "there is no 'name' in text."),
        ("n.name", "there is no 'name' in 3."),
    ],
)
def test_a_missing_path_without_a_fallback_says_what_is_there_instead(path, told):
    with pytest.raises(DataError) as caught:
        Template(f"{{{{inputs.{path}}}}}").render(SCOPE)
    assert told in str(caught.value)


@given(st.text(alphabet='{}"\\|CEL: a.\n'))
def test_verbatim_text_renders_as_itself(text):
    assert Template(verbatim(text)).render({}) == text


def test_values_in_a_url_are_percent_encoded_but_for_the_operators_base():
    url = Template("{{config.base}}/{{inputs.up}}/{{inputs.text}}?k={{secret:K}}", secrets=True)
    assert url.sealed(SCOPE, in_url=True) == (
        "https://h/v1",
        "/",
        "%2E%2E",
        "/",
        "a%2Fb%3Fc",
        "?k=",
        SecretRef("{{secret:K}}"),
    )


@pytest.mark.parametrize("text", ["{{secret:X}}", "CEL: 1 + 1", "{{inputs}}"])
def test_substituted_data_is_never_expanded_again(text):
    http = {"kind": "http", "url": "https://host.example/", "headers": {"x": "{{steps.s2.output}}"}}
    replies = [text, ToolOutput("", {"status": 200, "headers": {}})]
    flow = run(tool(), value("{{steps.s1.output}}"), http, value(["{{vars.s2}}", "CEL: vars.s2"]), replies=replies)
    assert flow.output == [text, text]
    assert flow.work[1].headers == {"x": (text,)}


def test_a_step_reads_inputs_run_config_and_vars_as_they_then_were():
    reads = value(["{{inputs.a}}", "{{run.id}}", "{{run.workflow}}", "{{config.c}}", "{{steps.s2.output}}"])
    flow = run(value(1), value("{{vars}}"), value(2, writes="s1"), reads, inputs={"a": 5}, vars={"c": 6})
    assert flow.output == [5, flow.id, "main", 6, {"s1": 1}]


PIECES = [
    "{{",
    "}}",
    "{",
    "}",
    "inputs",
    ".n",
    ".list",
    "[",
    "]",
    "-1",
    "٣",
    '"',
    "\\",
    "\\ud83d",
    "|",
    " ",
    "secret:A",
    "1e999",
]


@given(
    st.lists(st.sampled_from(PIECES), max_size=8).map("".join),
    st.sampled_from(["{}", "{{{{inputs{}}}}}", "{{{{a|{}}}}}"]),
)
def test_any_text_is_refused_or_renders_as_data_that_can_be_stored(text, frame):
    with suppress(ValueError, DataError):
        rendered = Template(frame.format(text)).render(SCOPE)
        assert msgspec.json.decode(msgspec.json.encode(rendered)) == rendered
