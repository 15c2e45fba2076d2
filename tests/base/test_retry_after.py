from hypothesis import given
from hypothesis import strategies as st

from agentd.base.retry_after import LONGEST_HEEDED, trouble_of
from tests.support import fuzzing

DATES = st.builds(
    "Fri, {} Jan {} {} {}".format,
    st.sampled_from(["01", "32", "0", "9" * 30]),
    st.sampled_from(["2027", "27", "0", "9999", "9" * 30]),
    st.sampled_from(["09:00:00", "24:61", "9.5", ":"]),
    st.sampled_from(["GMT", "-0000", "+9999", "+" + "9" * 30, ""]),
)


@given(st.sampled_from(["retry-after", "retry-after-ms"]), DATES | fuzzing.texts("1", ".", "nan", "inf", ","))
def test_any_header_gives_a_wait_within_bounds(name, text):
    assert 0 <= trouble_of(429, {name: text}).retry_after <= LONGEST_HEEDED
