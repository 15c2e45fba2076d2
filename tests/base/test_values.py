import pytest

from agentd.base.values import parse_json


@pytest.mark.parametrize(
    "text", ["[" * 150 + "]" * 150, "[" * 100_000, "NaN", "1e999", '"\ud83d"', b'"\xff"', ""], ids=range(7)
)
def test_json_that_is_deep_or_not_strict_is_a_value_error(text):
    with pytest.raises(ValueError):
        parse_json(text)
