import pytest

from agentd.base.reply_text import unfenced


@pytest.mark.parametrize(
    ("reply", "inside"),
    [
        (' {"a": 1}\n', '{"a": 1}'),
        ('```json\n{"a": 1}\n```\n', '{"a": 1}'),
        ('```\n{"a": 1}```', '{"a": 1}'),
        ('```json\n{"code": "```sh"}\n```', '{"code": "```sh"}'),
    ],
)
def test_a_reply_that_is_one_code_block_is_read_without_its_fence(reply, inside):
    assert unfenced(reply) == inside


@pytest.mark.parametrize("reply", ["```\na\n```\nor\n```\nb\n```", "So:\n```\na\n```"])
def test_a_reply_with_more_than_a_code_block_stays_whole(reply):
    assert unfenced(reply) == reply
