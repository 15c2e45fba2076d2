import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentd.models.think_tags import Preview, without_thinking
from tests.support import fuzzing
from tests.support.chains import chain
from tests.support.models import DIALECTS, Caller, endpoint

THOUGHT = "<think>Weighing it.</think>\n\nAll clear."
OPENED = [THOUGHT, "\n<thinking>a</thinking><think>b</think>All clear.", "[THINK]Hm.[/THINK]All clear.", "All clear."]


@pytest.mark.parametrize("text", [*OPENED, "The template opened it.\n</think>\n\nAll clear."])
def test_thinking_is_no_part_of_the_answer(text):
    assert without_thinking(text) == "All clear."


def test_thinking_that_never_ended_leaves_no_answer():
    assert without_thinking("<think>Weighing") == ""


@pytest.mark.parametrize(
    "text",
    [
        "Models write <think>so</think>",
        "It ends at </think>, always.",
        "It ends with </think>\nStrip all before it.",
        "So:\n```\n</think>\n```",
        "  Indented.",
    ],
)
def test_an_answer_about_such_tags_is_kept_whole(text):
    assert without_thinking(text) == text


@pytest.mark.parametrize("text", OPENED)
@pytest.mark.parametrize("size", [1, 3, 100])
def test_a_client_that_follows_the_stream_sees_no_thinking(text, size):
    shown = []
    preview = Preview(shown.append)
    for start in range(0, len(text), size):
        preview(text[start : start + size])
    assert "".join(shown) == "All clear."


@pytest.mark.parametrize("dialect", DIALECTS)
def test_it_is_taken_out_in_every_dialect(model, dialect):
    caller = Caller(endpoint(model([THOUGHT]).url, dialect=dialect))
    assert (caller.ask().message.text, "".join(caller.text)) == ("All clear.", "All clear.")


@pytest.mark.parametrize("step", [{"kind": "agent", "instruction": "Look."}, {"kind": "think", "prompt": "Look."}])
def test_a_job_prints_only_the_answer(agentd, model, step):
    config = agentd.config({"workflows": [chain("job", "once", step, output="{{steps.s1.output}}")]})
    run = agentd.run("-c", config, "--intelligence", model([THOUGHT]).url)
    assert (run.code, run.stdout) == (0, "All clear.\n")


@given(fuzzing.texts("<think>", "</think>", "[THINK]", "[/THINK]", "<thi", "nk>", "```", "So"), st.integers(1, 9))
def test_any_text_loses_only_its_start_and_its_preview_does_not_depend_on_how_it_is_cut(text, size):
    def previewed(pieces):
        preview = Preview((shown := []).append)
        for piece in pieces:
            preview(piece)
        return "".join(shown)

    assert text.endswith(without_thinking(text))
    assert previewed(text[at : at + size] for at in range(0, len(text), size)) == previewed([text])
