"""On plain folders that look like cgroups. What the kernel does with the real ones is tested in a guest."""

import os

import pytest

from agentd.process import cgroups
from agentd.process.cgroups import Leaves, memory_share, own_cgroup
from agentd.process.child import SpawnError
from agentd.process.kernel import Kernel, Program

NO_SUCH_PID = 2**22 + 1


def folder(path, **files):
    path.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (path / name.replace("_", ".", 1)).write_text(str(text))
    return path


def cgroup(path, controllers="cpu memory pids", procs=""):
    return folder(path, cgroup_controllers=controllers, cgroup_procs=procs, cgroup_type="domain")


def contents(path):
    return {each.name: each.read_text() for each in path.iterdir()}


def test_a_leaf_has_the_limits_and_dies_as_one(tmp_path):
    leaves = Leaves(cgroup(tmp_path), 1000, 20)
    assert (tmp_path / "cgroup.subtree_control").read_text() == "+memory +pids"
    expected = {"memory.max": "1000", "pids.max": "20", "memory.oom.group": "1", "memory.swap.max": "0"}
    assert contents(leaves.make(1)) == expected


def test_without_limits_no_controller_is_needed_and_others_may_share_the_cgroup(tmp_path):
    assert contents(Leaves(cgroup(tmp_path, "", procs=NO_SUCH_PID), None, None).make(1)) == {}


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda path: path, "it is not a cgroup v2"),
        (folder, "it is not a cgroup v2"),
        (lambda path: cgroup(path, "cpu"), "it has no memory or pids controller"),
        (lambda path: cgroup(path, procs=f"{os.getpid()}\n{NO_SUCH_PID}\n"), "other processes are in it"),
    ],
)
def test_a_cgroup_that_will_not_do_is_named_and_left_as_it_was(tmp_path, make, reason):
    parent, before = make(tmp_path / "parent"), set(tmp_path.rglob("*"))
    with pytest.raises(OSError, match=reason) as refusal:
        Leaves(parent, 1000, 20)
    assert (refusal.value.filename, set(tmp_path.rglob("*"))) == (str(parent), before)


def test_the_supervisor_steps_aside_once_however_often_it_is_restarted(tmp_path, monkeypatch):
    monkeypatch.setattr(cgroups, "own_cgroup", lambda: cgroup(tmp_path, procs=os.getpid()))
    Leaves(None, 1000, None)
    assert contents(tmp_path / "supervisor") == {"cgroup.procs": str(os.getpid())}
    monkeypatch.setattr(cgroups, "own_cgroup", lambda: cgroup(tmp_path) / "supervisor")
    assert Leaves(None, 1000, None).parent == tmp_path


def test_only_the_leaves_of_supervisors_that_are_gone_are_removed(tmp_path):
    stale = [folder(tmp_path / f"agentd-{pid}-7") for pid in (NO_SUCH_PID, os.getpid())]
    kept = [folder(tmp_path / name) for name in (f"agentd-{os.getppid()}-7", "agentd-mail-sorter")]
    Leaves(cgroup(tmp_path), None, None)
    assert [each for each in stale + kept if each.exists()] == kept


def test_a_leaf_that_is_slow_to_empty_is_removed_later(tmp_path):
    leaves = Leaves(cgroup(tmp_path), None, None)
    leaves.remove(leaf := leaves.make(1))
    assert contents(leaf) == {"cgroup.kill": "1"}
    (leaf / "cgroup.kill").unlink()
    leaves.sweep()
    assert not leaf.exists()


@pytest.mark.anyio
async def test_a_child_that_cannot_have_its_leaf_never_runs(tmp_path):
    leaves = Leaves(cgroup(tmp_path), None, None)
    kernel = Kernel(make_leaves=lambda: leaves)
    program = Program(["touch", str(tmp_path / "ran")], {"PATH": os.defpath})
    (tmp_path / f"agentd-{os.getpid()}-1").touch()
    folder(tmp_path / f"agentd-{os.getpid()}-2/cgroup.procs")
    async with kernel:
        for reason in ("-1: File exists", "-2: Is a directory"):
            with pytest.raises(SpawnError, match=reason):
                async with kernel.spawn(program, patience=0, grace=0):
                    pass
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(("root", "expected"), [("/", "/sys/fs/cgroup/pod/app"), ("/pod", "/sys/fs/cgroup/app")])
def test_our_cgroup_is_found_whatever_else_is_mounted(tmp_path, root, expected):
    (folder(tmp_path, cgroup="4:memory:/old\n0::/pod/app\n") / "mountinfo").write_bytes(
        b"30 1 8:1 / /media/caf\xe9 rw - vfat /dev/sdb1 rw\n"
        b"31 1 0:9 %s /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw\n" % root.encode()
    )
    assert str(own_cgroup(tmp_path)) == expected


def test_a_machine_may_have_no_cgroup_v2(tmp_path):
    with pytest.raises(OSError, match="no cgroup v2 is mounted"):
        own_cgroup(folder(tmp_path, cgroup="4:memory:/old\n", mountinfo=""))


def test_memory_is_judged_by_the_fullest_cgroup_above_without_its_file_cache(tmp_path):
    folder(tmp_path, memory_max=1000, memory_current=990, memory_stat="anon 5\ninactive_file 100\nactive_file 90\n")
    folder(tmp_path / "a", memory_max=500, memory_current=100, memory_stat="")
    assert memory_share(folder(tmp_path / "a/b", memory_max="max", memory_current=50, memory_stat="")) == 0.8
