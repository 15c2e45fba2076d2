import pytest

from tests.guest.guest import PATIENCE, ROOT, Guest, build, needs


@pytest.mark.timeout(2 * PATIENCE)
def test_the_robot_boots_with_agentd_as_init_brakes_and_powers_off(tmp_path):
    needs("qemu-system-x86_64")
    built = build(ROOT / "examples/robot/robot.yaml", initramfs := tmp_path / "robot.cpio")
    assert built.returncode == 0, built.stderr
    with Guest(initramfs) as guest:
        guest.wait_for("mcp.stderr", server="motors", line="stopped")
        guest.press_power_button()
        guest.finish()
    initramfs.unlink()

    assert guest.events("watchdog.armed") and not guest.events("init.error")
    assert guest.events("init.exit", code=0, action="power_off")
    assert "reboot: Power down" in guest.console


def test_a_module_that_the_kernel_lacks_fails_the_build(tmp_path):
    (config := tmp_path / "machine.yaml").write_text("init: { modules: [evdev, warp_drive] }")
    built = build(config, tmp_path / "machine.cpio")
    assert built.returncode == 1 and built.stderr.endswith("has no module named 'warp_drive'.\n")
