"""The folder of `--dump` gets whole files, and loses none of the user's."""

import numpy as np
import pytest

from samebits.base.errors import UsageError
from samebits.launch import dump_folder


def finished(folder, value, names=("a.npz", "b.npz")):
    for name in names:
        np.savez(folder / f"draft-{name}", x=value)
    return {name: folder / f"draft-{name}" for name in names}


def test_a_new_folder_is_made_only_when_there_are_files(tmp_path):
    folder = tmp_path / "out" / "dump"
    dump_folder.check(folder)
    assert not folder.parent.exists()
    assert dump_folder.deliver(finished(tmp_path, 1), folder) == [folder / "a.npz", folder / "b.npz"]
    assert sorted(path.name for path in folder.iterdir()) == ["a.npz", "b.npz"]
    assert np.load(folder / "a.npz")["x"] == 1


def test_an_earlier_dump_is_replaced_as_a_whole(tmp_path):
    folder = tmp_path / "dump"
    dump_folder.deliver(finished(tmp_path, 1), folder)
    (folder / "notes.txt").write_text("mine")
    dump_folder.check(folder)
    dump_folder.deliver(finished(tmp_path, 2, ["a.npz"]), folder)
    assert sorted(path.name for path in folder.iterdir()) == ["a.npz", "notes.txt"]
    assert np.load(folder / "a.npz")["x"] == 2


def test_a_file_that_the_user_saved_over_a_dump_is_kept(tmp_path):
    folder = tmp_path / "dump"
    dump_folder.deliver(finished(tmp_path, 1), folder)
    np.savez(folder / "b.npz", x=7)
    with pytest.raises(UsageError, match=r"will not overwrite .*b\.npz"):
        dump_folder.check(folder)
    with pytest.raises(UsageError, match=r"will not overwrite .*b\.npz"):
        dump_folder.deliver(finished(tmp_path, 2), folder)
    assert {path.name: np.load(path)["x"] for path in folder.iterdir()} == {"a.npz": 1, "b.npz": 7}


@pytest.mark.parametrize("path", ["file", "file/below", "dangling"])
def test_what_cannot_be_a_folder_is_refused(tmp_path, path):
    (tmp_path / "file").write_text("mine")
    (tmp_path / "dangling").symlink_to(tmp_path / "absent")
    with pytest.raises(UsageError, match="is not a folder"):
        dump_folder.check(tmp_path / path)
