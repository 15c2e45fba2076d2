from contextlib import suppress
from copy import deepcopy
from functools import reduce
from operator import getitem

from hypothesis import given
from hypothesis import strategies as st

from agentd.base.fields import fields_of
from agentd.runtime.access import Denied
from agentd.runtime.runs.edits import edited
from tests.support import fuzzing


@given(
    fuzzing.values(keys=("a", "b", "a.b", "0", "")),
    fuzzing.SCHEMAS,
    fuzzing.texts("[", "]", "{", "}", '"a"', ":", "yes", "null"),
    st.data(),
)
def test_any_correction_is_refused_or_leaves_the_other_fields_as_they_were(value, schema, text, data):
    original, fields = deepcopy(value), fields_of(value)
    name = data.draw(st.sampled_from([*(each.name for each in fields), "unknown"]))
    with suppress(Denied):
        corrected = edited(value, {name: text}, schema)
        for other in (each for each in fields if each.name != name):
            assert reduce(getitem, other.path, corrected) == other.value
    assert value == original
