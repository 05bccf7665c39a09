"""Write outputs whole or not at all, and never over an input.

A writer works in a hidden scratch folder, whose lock it holds until it ends or is killed. The
scratch folder holds up to three others, and its state can be told from which are there.
"""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from lightning_ctx.core.errors import InputError

DRAFT_PREFIX = ".partial-"
WRITING, WHOLE, DISPLACED, LOCK = "new", "whole", "displaced", "lock"
# How the names start of what systems put in a folder unasked: macOS, Windows, then Linux.
SYSTEM_FILES = (
    *(".DS_Store", "._", ".fseventsd", ".Spotlight-V100", ".TemporaryItems", ".Trash"),
    *("Thumbs.db", "desktop.ini", "$RECYCLE.BIN", "System Volume Information"),
    "lost+found",
)


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a path to write a file or folder at; on success it takes the place of `path`.

    A folder that is already there is replaced whole, so the caller checks that its
    `folder_contents` are its own.
    """
    _refuse_devices(path)
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    with _scratch_for(path) as scratch:
        draft = scratch / WRITING / path.name
        yield draft
        for file in filter(Path.is_file, [draft, *draft.rglob("*")]):
            with file.open("rb+") as written:
                os.fsync(written.fileno())
        if not (draft.is_dir() and path.is_dir()):
            draft.replace(path)
            return
        stays = scratch.parent == path
        (scratch / DISPLACED).mkdir()
        for entry in folder_contents(path) if stays else [path]:
            entry.rename(scratch / DISPLACED / entry.name)
        (draft if stays else draft.parent).rename(scratch / WHOLE)


def write_atomic(path: Path, content: bytes | str) -> None:
    with atomic(path) as draft:
        draft.write_bytes(content.encode() if isinstance(content, str) else content)


def check_writable(path: Path, *, folder: bool = False) -> None:
    """Refuse, before any work, a file or `folder` that `atomic` could not write."""
    _refuse_devices(path)
    if path.exists() and path.is_dir() != folder:
        found, wanted = ("file", "folder") if folder else ("folder", "file")
        raise InputError(f"{path}: is a {found}, and the output is a {wanted}")
    target = path.resolve()
    first_new = next(
        (place for place in (target, *target.parents) if place.parent.exists()), target
    )
    if not first_new.parent.is_dir():
        raise InputError(f"{path}: cannot be written, as {first_new.parent} is not a folder")
    try:
        with _scratch_for(first_new) as scratch:
            (scratch / WRITING / target.relative_to(first_new.parent)).mkdir(parents=True)
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}") from error


def folder_contents(folder: Path) -> list[Path]:
    """What a folder holds, sorted, without drafts and the files that systems put there."""
    ignored = (DRAFT_PREFIX, *SYSTEM_FILES)
    return sorted(entry for entry in folder.iterdir() if not entry.name.startswith(ignored))


def remove_drafts(folder: Path) -> None:
    """Remove what killed writers left in a folder. A live writer's draft stays."""
    for scratch in folder.glob(f"{DRAFT_PREFIX}*"):
        with suppress(OSError):  # a held lock, or another user's draft
            # A writer takes its lock first, so one without a subfolder may be just starting.
            if not scratch.is_symlink() and any(entry.is_dir() for entry in scratch.iterdir()):
                with FileLock(scratch / LOCK, timeout=0):
                    _settle(scratch)
                shutil.rmtree(scratch)


def refuse_overwriting(out: Path, inputs: Iterable[Path | None]) -> None:
    """Refuse an output that is an input, or a folder that holds one."""
    if not out.exists():
        return
    for source in inputs:
        if source is None or not source.exists():
            continue
        if out.samefile(source) or source.resolve().is_relative_to(out.resolve()):
            raise InputError(f"{out}: the output would replace the input {source}")


def _refuse_devices(path: Path) -> None:
    if path.exists() and not path.is_file() and not path.is_dir():
        raise InputError(f"{path}: is a device or a pipe; give the path of a file")


@contextmanager
def _scratch_for(path: Path) -> Iterator[Path]:
    """A locked scratch folder. Errors in it are reported under the name of the output."""
    remove_drafts(path.parent)
    remove_drafts(path)
    try:
        scratch = _make_scratch(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    lock = FileLock(scratch / LOCK)
    with suppress(OSError):  # where locks do not work, no cleaner can take this one either
        lock.acquire()
    try:
        (scratch / WRITING).mkdir()
        yield scratch
    except OSError as error:
        if error.filename is None or str(error.filename).startswith(str(scratch)):
            raise OSError(error.errno, error.strerror or str(error), str(path)) from error
        raise
    finally:
        _settle(scratch)
        lock.release()  # Windows cannot remove an open file
        shutil.rmtree(scratch, ignore_errors=True)


def _make_scratch(path: Path) -> Path:
    """Beside the output, or inside a folder that must stay and have its contents replaced.

    That is the working directory, a mount point, or a folder in a read-only one. Nothing can be
    renamed out of the last two, which finds bind mounts too, as `os.path.ismount` does not.
    """
    if not path.is_dir():
        return Path(tempfile.mkdtemp(prefix=DRAFT_PREFIX, dir=path.parent))
    scratch = Path(tempfile.mkdtemp(prefix=DRAFT_PREFIX, dir=path))
    with suppress(OSError):
        if not path.samefile(os.curdir):
            return scratch.rename(path.parent / scratch.name)
    return scratch


def _settle(scratch: Path) -> None:
    """Move a whole new folder into place, or else what it displaced back."""
    source = scratch / WHOLE if (scratch / WHOLE).exists() else scratch / DISPLACED
    for entry in list(source.glob("*")):
        if not (scratch.parent / entry.name).exists():
            entry.rename(scratch.parent / entry.name)
    shutil.rmtree(scratch / DISPLACED, ignore_errors=True)
