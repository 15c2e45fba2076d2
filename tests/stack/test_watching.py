from pathlib import Path

import pytest

from agentd.stack.live.watching import Glob


@pytest.mark.parametrize(
    ("pattern", "matched", "unmatched"),
    [
        ("*.py", ["a.py"], ["src/a.py", "a.pyc", "../a.py"]),
        ("**/*.py", ["a.py", "src/deep/a.py"], ["node_modules/x/a.py", ".venv/a.py", "a.txt"]),
        ("src", ["src/a", "src/b/c"], ["srcs/a", "src/.a.swp", "src/a~", "src/__pycache__/a.pyc"]),
        ("./src/**/*", ["src/a", "src/b/c"], ["a"]),
        ("../common/**", ["../common/a"], ["common/a"]),
        ("**/" * 100 + "x", ["a/" * 30 + "x"], ["a/" * 30 + "y"]),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_glob_matches_as_in_other_tools(tmp_path, pattern, matched, unmatched):
    glob = Glob.of(str(folder := tmp_path / "node_modules/[api]"), pattern)
    found = [name for name in matched + unmatched if glob.matches(Path(folder, name).resolve())]
    assert found == matched
