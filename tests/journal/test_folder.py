import os

import pytest

from agentd.journal.folder import Folder, Locked
from agentd.journal.sqlite import SqliteStore


@pytest.mark.parametrize("name", ["store", "long" * 50], ids=["short", "long"])
def test_the_folder_and_all_in_it_are_private_and_its_socket_can_be_reached(tmp_path, name):
    (folder := Folder(tmp_path / name)).create()
    assert folder.connect() is None
    with folder.lock("a test"), folder.listen(), folder.connect():
        SqliteStore(folder.database).close()
        modes = {path.name: path.stat().st_mode & 0o777 for path in (folder.path, *folder.path.iterdir())}
    assert modes == {name: 0o700, "lock": 0o600, "journal.db": 0o600, "control.sock": 0o600}
    assert folder.connect() is None


def test_the_socket_does_not_depend_on_the_current_folder(tmp_path_factory, monkeypatch):
    folder, gone = Folder(tmp_path_factory.mktemp("s")), tmp_path_factory.mktemp("gone")
    if len(str(folder.path)) > 80:
        pytest.skip("needs a shorter temporary folder")
    monkeypatch.chdir(gone)
    gone.rmdir()
    with folder.listen(), folder.connect() as connection:
        assert connection.getpeername().endswith("control.sock")


def test_the_lock_names_its_holder(tmp_path):
    folder = Folder(tmp_path)
    with folder.lock("the first"), pytest.raises(Locked, match=rf"the first \(pid {os.getpid()} "), folder.lock("two"):
        pass


def test_replicas_listen_side_by_side_and_whichever_is_left_is_reached(tmp_path):
    folder = Folder(tmp_path)
    for _ in range(3):
        folder.listen(alone=False).close()
    with folder.listen(alone=False):
        folder.listen(alone=False).close()
        with folder.connect():
            assert len(list(tmp_path.iterdir())) == 2
    assert folder.connect() is None
