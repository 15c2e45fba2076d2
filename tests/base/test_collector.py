import gc
import sys

from agentd.base.collector import exempt


def test_exempt_data_is_unchanged_and_unseen_by_the_collector():
    value = exempt({"rows": [{"tags": ["a"]}, [[]], 1]})
    assert value == {"rows": [{"tags": ["a"]}, [[]], 1]}
    assert not any(map(gc.is_tracked, [value, value["rows"], value["rows"][0]["tags"], value["rows"][1][0]]))


def test_it_is_freed_with_the_garbage_that_held_it():
    item = object()
    references = sys.getrefcount(item)
    cycle = [exempt([[item]])]
    cycle.append(cycle)
    assert sys.getrefcount(item) == references + 1
    del cycle
    gc.collect()
    assert sys.getrefcount(item) == references
