import os
import subprocess
import sys
from pathlib import Path

import pytest

from itrshift.core.errors import InputError
from itrshift.core.output import whole_file, whole_folder

posix = pytest.mark.skipif(os.name != "posix", reason="needs links, modes and limits")


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


@pytest.mark.parametrize("failure", [KeyboardInterrupt, OSError, InputError])
def test_a_failed_write_leaves_the_earlier_file_and_no_litter(tmp_path, failure):
    (tmp_path / "a").write_text("old")
    with pytest.raises(failure), whole_file(tmp_path / "a") as draft:
        draft.write_text("half")
        raise failure
    assert contents(tmp_path) == {"a": "old"}


def test_a_failed_write_leaves_no_new_folder(tmp_path):
    with pytest.raises(InputError), whole_folder(tmp_path / "x" / "y", ["a"]):
        raise InputError
    assert not contents(tmp_path)


def test_a_folder_keeps_other_files_and_loses_stale_results(tmp_path):
    for name in ("a", "b", "mine"):
        (tmp_path / name).write_text("old")
    with whole_folder(tmp_path, ["a", "b", "c"]) as draft:
        for name in "ac":
            (draft / name).write_text("new")
    assert contents(tmp_path) == {"a": "new", "c": "new", "mine": "old"}


@pytest.mark.parametrize("after", [False, True])
@pytest.mark.parametrize("move", range(1, 7))
def test_an_interrupt_at_any_move_restores_the_whole_folder(tmp_path, monkeypatch, move, after):
    for name in "ab":
        (tmp_path / name).write_text("old")
    replace, moves = Path.replace, []

    def interrupted(source, target):
        moves.append(source)
        if len(moves) != move:
            return replace(source, target)
        if after and source.exists():
            replace(source, target)
        raise KeyboardInterrupt

    monkeypatch.setattr(Path, "replace", interrupted)
    with pytest.raises(KeyboardInterrupt), whole_folder(tmp_path, ["a", "b", "c"]) as draft:
        for name in "abc":
            (draft / name).write_text("new")
    assert contents(tmp_path) == {"a": "old", "b": "old"}


@posix
@pytest.mark.parametrize("name", ["in.csv", "sub/../in.csv", "soft", "hard"])
def test_an_input_is_not_replaced_under_any_name(tmp_path, name):
    source = tmp_path / "in.csv"
    source.write_text("data")
    (tmp_path / "sub").mkdir()
    (tmp_path / "soft").symlink_to(source)
    (tmp_path / "hard").hardlink_to(source)
    for writer in (
        whole_file(tmp_path / name, inputs=[source]),
        whole_folder(tmp_path, [name], inputs=[source]),
    ):
        with pytest.raises(InputError, match="would replace an input"), writer:
            pass


@posix
def test_an_input_is_not_reached_through_a_folder_that_is_yet_to_be_made(tmp_path):
    source = tmp_path / "in.csv"
    source.write_text("data")
    writer = whole_file(tmp_path / "new" / ".." / "in.csv", inputs=[source])
    with pytest.raises(InputError, match="would replace an input"), writer as draft:
        draft.write_text("lost")


@posix
def test_only_an_ordinary_file_is_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "file").touch()
    for path in (tmp_path, tmp_path / "pipe", tmp_path / "file" / "a"):
        with pytest.raises(InputError, match="Cannot write"), whole_file(path):
            pass


@posix
def test_a_private_file_stays_private(tmp_path):
    (tmp_path / "a").touch(mode=0o600)
    with whole_file(tmp_path / "a") as draft:
        draft.write_text("new")
    assert (tmp_path / "a").stat().st_mode & 0o777 == 0o600


@posix
def test_running_out_of_room_loses_nothing(tmp_path):
    (tmp_path / "a").write_text("old")
    script = """
import resource, sys
from itrshift.core.output import whole_folder
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
with whole_folder(sys.argv[1], ["a", "b"]) as draft:
    (draft / "a").write_text("new")
    (draft / "b").write_text("x" * 2000)
"""
    run = subprocess.run([sys.executable, "-c", script, tmp_path], capture_output=True, text=True)
    assert "File too large" in run.stderr
    assert contents(tmp_path) == {"a": "old"}
