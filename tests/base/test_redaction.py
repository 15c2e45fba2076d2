import json
from urllib.parse import quote

import pytest

from agentd.base.effects import ToolOutput
from agentd.base.messages import Image
from agentd.base.redaction import Redactor

SECRET = 'pa"ss/wörd 123'


@pytest.mark.parametrize("echo", [SECRET, json.dumps(SECRET)[1:-1], quote(SECRET), quote(SECRET, safe="")])
def test_a_secret_is_found_however_it_is_echoed(echo):
    redactor = Redactor([("KEY", SECRET)])
    assert redactor.mask({echo: [f"<{echo}>", 1, True]}) == {"***": ["<***>", 1, True]}
    assert redactor.marker_in(redactor.mark(echo)) == "[redacted:KEY]"


def test_a_value_under_eight_characters_is_not_searched_for():
    assert Redactor([("A", "1234567"), ("B", "87654321")]).mask(["1234567", 87654321]) == ["1234567", "***"]


def test_a_secret_that_holds_another_goes_whole():
    assert Redactor([("A", "abcdefgh"), ("B", "abcdefgh-tail")]).mark("abcdefgh-tail") == "[redacted:B]"


def test_an_image_is_left_whole():
    output = ToolOutput("AAAAAAAA", images=(Image("image/png", "iVBORAAAAAAAAw=="),))
    assert Redactor([("KEY", "AAAAAAAA")]).mark(output) == ToolOutput("[redacted:KEY]", images=output.images)


def test_only_the_latest_values_of_a_rotating_secret_are_kept():
    redactor = Redactor([("KEY", "a-fixed-secret")])
    for number in range(100):
        redactor.rotate("token", f"token-{number:03}")
    marked = redactor.mark("a-fixed-secret token-083 token-084 token-099")
    assert marked == "[redacted:KEY] token-083 [redacted:token] [redacted:token]"
