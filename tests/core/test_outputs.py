import errno
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from lightning_ctx import InputError
from lightning_ctx.core.outputs import atomic, check_writable, folder_contents, write_atomic

OLD, NEW = {"a.txt": "old", "stale.txt": "old"}, {"a.txt": "new", "b.txt": "new"}
# Writes NEW to a folder, and dies without cleaning up at the given rename, or 0 while writing.
KILLED_WRITER = """
import itertools, os, sys
from pathlib import Path
from lightning_ctx.core.outputs import atomic

fatal, count = int(sys.argv[2]), itertools.count(1)
with atomic(Path(sys.argv[1])) as draft:
    draft.mkdir()
    (draft / "a.txt").write_text("new")
    if fatal == 0:
        os._exit(9)
    (draft / "b.txt").write_text("new")
    sys.addaudithook(lambda event, _: event == "os.rename" and next(count) == fatal and os._exit(9))
"""


def write_folder(folder, texts):
    with atomic(folder) as draft:
        draft.mkdir()
        for name, text in texts.items():
            (draft / name).write_text(text)


def read_folder(folder):
    return {entry.name: entry.read_text() for entry in folder.iterdir()}


def drafts(folder):
    return list(folder.rglob(".partial-*"))


@pytest.mark.parametrize(("in_place", "renames"), [(False, 3), (True, 5)])
def test_after_a_kill_at_any_step_the_next_write_leaves_one_whole_folder(
    tmp_path, in_place, renames
):
    out, found = tmp_path / "out", []
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    for step in range(renames + 1):
        write_folder(out, OLD)
        command = [sys.executable, "-c", KILLED_WRITER, out, str(step)]
        writer = subprocess.run(command, cwd=out if in_place else tmp_path, env=environment)
        assert writer.returncode == 9 and drafts(tmp_path)
        check_writable(out, folder=True)
        assert not drafts(tmp_path)
        found.append(read_folder(out))
    assert found == [OLD] * found.count(OLD) + [NEW] * found.count(NEW)
    assert (found[0], found[-1]) == (OLD, NEW)


def test_a_write_clears_a_dead_draft_and_leaves_a_live_one(tmp_path):
    with atomic(tmp_path / "slow.txt") as draft:
        draft.write_text("half, ")
        (tmp_path / ".partial-dead/new").mkdir(parents=True)
        write_atomic(tmp_path / "quick.txt", "quick")
        assert drafts(tmp_path) == [draft.parents[1]]
        draft.write_text(draft.read_text() + "whole")
    assert read_folder(tmp_path) == {"slow.txt": "half, whole", "quick.txt": "quick"}


def test_a_failed_write_keeps_the_old_output_and_names_it(tmp_path):
    write_folder(tmp_path / "out", OLD)
    with pytest.raises(OSError) as caught, atomic(tmp_path / "out") as draft:
        draft.mkdir()
        raise OSError(errno.ENOSPC, "No space left on device")
    assert caught.value.filename == str(tmp_path / "out")
    assert read_folder(tmp_path / "out") == OLD and not drafts(tmp_path)


def test_the_working_directory_stays_and_keeps_its_system_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path(".DS_Store").write_text("icons")
    assert folder_contents(Path()) == []
    write_folder(Path(), OLD)
    write_folder(Path(), NEW)
    assert read_folder(Path()) == NEW | {".DS_Store": "icons"}


def in_mount_namespace(script, *arguments):
    """Mounts made by the script are its own, and go when it ends."""
    unshare = ["unshare", "--map-root-user", "--mount", "sh", "-ec"]
    if not shutil.which("unshare") or subprocess.run([*unshare, "true"]).returncode:
        pytest.skip("cannot make a mount namespace")
    command = [*unshare, script, "sh", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


def test_a_mount_point_is_filled_and_a_read_only_one_refused(tmp_path):
    volume, out = tmp_path / "volume", tmp_path / "out"
    write_folder(volume, OLD)
    out.mkdir()
    write = ('mount --bind "$1" "$2"; "$3" -c "$4" "$2" -1', volume, out, sys.executable)
    assert in_mount_namespace(*write, KILLED_WRITER).returncode == 0
    assert read_folder(volume) == NEW and not drafts(tmp_path)

    check = (
        "import sys, pathlib; from lightning_ctx.core.outputs import check_writable;"
        "check_writable(pathlib.Path(sys.argv[1], 'deep/model'), folder=True)"
    )
    script = 'mount -t tmpfs -o ro none "$1"; "$2" -c "$3" "$1"'
    refusal = in_mount_namespace(script, out, sys.executable, check).stderr
    assert "deep/model: cannot be written: Read-only file system" in refusal


def test_the_check_names_the_cause_and_leaves_nothing(tmp_path):
    (tmp_path / "file").touch()
    check_writable(tmp_path / "new/deep/out.json")
    check_writable(tmp_path / "file")
    check_writable(tmp_path, folder=True)
    for path, folder, cause in [
        ("file/out.json", False, "file is not a folder"),
        ("file", True, "is a file, and the output is a folder"),
        ("", False, "is a folder, and the output is a file"),
        ("new/" + "long" * 100, False, "cannot be written"),
    ]:
        with pytest.raises(InputError, match=cause):
            check_writable(tmp_path / path, folder=folder)
    assert list(tmp_path.iterdir()) == [tmp_path / "file"]
