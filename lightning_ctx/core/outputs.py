"""Write outputs whole or not at all, and never over an input."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from lightning_ctx.core.errors import InputError

DRAFT_PREFIX = ".partial-"


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a path to write a file or folder at; on success it takes the place of `path`.

    A folder that is already there is replaced whole, so the caller checks that it is its own.
    """
    if path.exists() and not path.is_file() and not path.is_dir():
        raise InputError(f"{path}: is a device or a pipe; give the path of a file")
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(prefix=DRAFT_PREFIX, dir=path.parent))
    draft, old = scratch / "new" / path.name, scratch / "old"
    try:
        draft.parent.mkdir()
        yield draft
        for file in filter(Path.is_file, [draft, *draft.rglob("*")]):
            with file.open("rb+") as written:
                os.fsync(written.fileno())
        if draft.is_dir() and path.is_dir():
            path.rename(old)
        draft.replace(path)
    except OSError as error:
        if error.filename is None or str(error.filename).startswith(str(scratch)):
            raise OSError(error.errno, error.strerror or str(error), str(path)) from error
        raise
    finally:
        if old.exists() and not path.exists():  # stopped between the two renames
            old.rename(path)
        shutil.rmtree(scratch, ignore_errors=True)


def remove_drafts(folder: Path) -> None:
    """Remove what killed writers left in a folder that the caller holds the lock of."""
    for draft in folder.glob(f"{DRAFT_PREFIX}*"):
        shutil.rmtree(draft, ignore_errors=True)


def write_atomic(path: Path, content: bytes | str) -> None:
    with atomic(path) as draft:
        draft.write_bytes(content.encode() if isinstance(content, str) else content)


def refuse_overwriting(out: Path, inputs: Iterable[Path | None]) -> None:
    """Refuse an output that is an input, or a folder that holds one."""
    if not out.exists():
        return
    for source in inputs:
        if source is None or not source.exists():
            continue
        if out.samefile(source) or source.resolve().is_relative_to(out.resolve()):
            raise InputError(f"{out}: the output would replace the input {source}")
