"""Running `agentd` with a part of its world replaced, such as its clock or its disk."""

import sys

from tests.support import command


def shim(monkeypatch, folder, source):
    """From now on, each `agentd` that the test starts runs `source` first."""
    script = folder / "shim"
    script.write_text(f"#!{sys.executable}\n{source}\nfrom agentd.cli import main\nmain()\n")
    script.chmod(0o755)
    monkeypatch.setattr(command, "COMMAND", str(script))
