import gc
import sys

from agentd.base.collector import exempt


def test_exempt_data_is_unchanged_and_unseen_by_the_collector():
    value = exempt({"rows": [{"tags": ["a"]}, [[]], 1]}, 40)
    assert value == {"rows": [{"tags": ["a"]}, [[]], 1]}
    assert not any(map(gc.is_tracked, [value, value["rows"], value["rows"][0]["tags"], value["rows"][1][0]]))


def test_it_is_freed_with_the_garbage_that_held_it_once_much_more_has_come():
    item = object()
    references = sys.getrefcount(item)
    cycle = [exempt([[item]], 10)]
    cycle.append(cycle)
    assert sys.getrefcount(item) == references + 1
    del cycle
    exempt([], 17 * 2**20)
    assert sys.getrefcount(item) == references
