import math
from contextlib import suppress

from hypothesis import given
from hypothesis import strategies as st

from agentd.runtime.access import Denied
from agentd.runtime.control.run_filters import time_in
from tests.support import fuzzing


@given(
    st.sampled_from(["", "2027-01-31", "0001-01-01", "9999-12-31"]),
    fuzzing.texts("T09:00", "T23:59:59", "Z", "+23:59", "-23:59", "7d", "h", "w", "."),
)
def test_any_text_is_a_time_or_is_refused(date, rest):
    with suppress(Denied):
        assert 0 <= time_in("since", date + rest) < math.inf
