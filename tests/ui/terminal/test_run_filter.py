from hypothesis import given

from agentd.ui.terminal.run_filter import Filters
from tests.support import fuzzing


@given(fuzzing.texts("workflow:", "status:", "since:", "until:", "search:", ":", "a", " "))
def test_any_line_gives_filters_that_read_back_from_their_own_line(line):
    filters = Filters.read(line)
    assert Filters.read(str(filters)) == filters
