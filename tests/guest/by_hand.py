"""Two boots, so pytest collects this file only when it is named: `make test-recovery`."""

import subprocess

import pytest

from tests.guest.guest import PATIENCE, ROOT, Guest, build, needs


@pytest.mark.timeout(3 * PATIENCE)
def test_a_run_outlives_a_watchdog_reset_and_a_child_that_runs_out_of_memory(tmp_path):
    needs("qemu-system-x86_64", "mkfs.ext4")
    built = build(ROOT / "tests/guest/machine/machine.yaml", initramfs := tmp_path / "machine.cpio")
    assert built.returncode == 0, built.stderr
    subprocess.run(["mkfs.ext4", "-q", disk := tmp_path / "disk", "64M"], check=True)
    drive = "-drive", f"file={disk},format=raw,if=virtio"

    with Guest(initramfs, *drive) as frozen:
        frozen.finish()
    assert frozen.events("watchdog.armed") and frozen.events("run.start")
    assert not frozen.events("run.end") and not frozen.events("init.exit") and "panic" not in frozen.console

    with Guest(initramfs, *drive) as reset:
        reset.finish()
    assert reset.events("cgroup.ready")
    assert reset.events("run.end", status="completed") and reset.events("init.exit", code=0, action="power_off")
    assert [loss["server"] for loss in reset.events("mcp.disconnect")] == ["glutton"]
    assert "Memory cgroup out of memory" in reset.console
