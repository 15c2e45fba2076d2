import importlib
import re
from pathlib import Path

import pytest

import agentd
from agentd.base.patterns import lazy_pattern

SOURCE = Path(agentd.__file__).parent


def test_a_pattern_is_compiled_only_at_its_first_use():
    broken = lazy_pattern("(")
    with pytest.raises(re.error):
        broken.search("")


def test_a_pattern_keeps_its_flags():
    assert lazy_pattern("a+", re.IGNORECASE).findall("aA b a") == ["aA", "a"]


def test_every_lazy_pattern_compiles():
    found = []
    for path in SOURCE.rglob("*.py"):
        for name in re.findall(r"^(\w+) = lazy_pattern\(", path.read_text(), re.MULTILINE):
            module = ".".join(path.relative_to(SOURCE.parent).with_suffix("").parts)
            found.append(getattr(importlib.import_module(module), name).pattern)
    assert len(found) > 10
