"""Finding and unpacking modules. Only a guest may load one."""

import gzip
import lzma
import os

import pytest

from agentd.init.modules import find, load, read


@pytest.mark.parametrize(("suffix", "pack"), [("", bytes), (".gz", gzip.compress), (".xz", lzma.compress)])
def test_a_name_finds_the_running_kernels_module_however_it_is_packed(tmp_path, suffix, pack):
    for release in ("0.1", os.uname().release):
        (folder := tmp_path / release / "kernel").mkdir(parents=True)
        (folder / f"snd-hda.ko{suffix}").write_bytes(pack(release.encode()))
    assert read(find("snd_hda", tmp_path)) == os.uname().release.encode()


def test_a_built_in_module_needs_no_file_and_an_unknown_one_is_an_error(tmp_path):
    (tmp_path / "modules.builtin").write_text("kernel/fs/ext4/ext4.ko\n")
    assert find("ext4", tmp_path) is None
    with pytest.raises(OSError, match="no such module"):
        find("ext", tmp_path)


def test_an_unknown_symbol_is_explained_as_a_missing_module(tmp_path, monkeypatch):
    def refuse(image):
        raise FileNotFoundError

    monkeypatch.setattr("agentd.init.linux.insert_module", refuse)
    (module := tmp_path / "virtio.ko").touch()
    with pytest.raises(OSError, match="needs another module"):
        load(str(module))
