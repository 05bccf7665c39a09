"""Where a run writes, and whether it starts afresh or continues."""

import csv
import io
import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout

from lightning_ctx.core.errors import InputError
from lightning_ctx.core.outputs import folder_contents, remove_drafts, write_atomic
from lightning_ctx.core.run_files import CONFIG_FILE, HISTORY_FILE, METRICS_FILE
from lightning_ctx.core.settings import Config

LOCK_FILE = ".lock"


@dataclass
class Sweep:
    folder: Path = Path()
    taken: set[Path] = field(default_factory=set)  # by its earlier jobs


@dataclass
class RunFolder:
    path: Path

    @property
    def checkpoint(self) -> Path:
        return self.path / "checkpoints" / "last.ckpt"

    @property
    def metrics(self) -> Path:
        return self.path / METRICS_FILE

    def write_history(self, rows: list[dict[str, Any]]) -> None:
        text, columns = io.StringIO(), list({name: None for row in rows for name in row})
        writer = csv.DictWriter(text, columns, lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
        write_atomic(self.path / HISTORY_FILE, text.getvalue())


@contextmanager
def claimed_folder(config: Config, identity: str, sweep: Sweep | None) -> Iterator[RunFolder]:
    """The run's folder, locked. Its name follows from the run, so the same command finds it.

    One that the user named may hold this very run, finished; it is then left as it is.
    """
    name = f"{config['name']}-seed{config['seed']}-{identity[:6]}"
    if sweep is not None:
        path = next(path for path in _numbered(sweep.folder / name) if path not in sweep.taken)
        sweep.taken.add(path)
        lock = _claim(path, identity)
    elif config["out"] is not None:
        path = Path(str(config["out"])).expanduser()
        lock = _claim(path, identity)
    else:
        path, lock = _claim_unfinished(Path("runs", name), identity)
    try:
        folder = RunFolder(path)
        if not folder.metrics.exists():
            _prepare(folder, config, identity)
        yield folder
    finally:
        lock.release()


def _numbered(path: Path) -> Iterator[Path]:
    yield path
    for number in itertools.count(2):
        yield path.with_name(f"{path.name}-{number}")


def _claim_unfinished(first: Path, identity: str) -> tuple[Path, FileLock]:
    for path in _numbered(first):
        try:
            lock = _claim(path, identity)
        except InputError:
            continue
        if not RunFolder(path).metrics.exists():
            break
        lock.release()
    return path, lock


def _claim(folder: Path, identity: str) -> FileLock:
    _check_same_run(folder, identity)  # first, so that a stranger's folder gets no lock file
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / LOCK_FILE)
    try:
        lock.acquire(blocking=False)
        _check_same_run(folder, identity)
    except Timeout:
        raise InputError(f"{folder}: another run is writing here") from None
    except InputError:
        lock.release()
        raise
    return lock


def _check_same_run(folder: Path, identity: str) -> None:
    config = folder / CONFIG_FILE
    heading = config.read_bytes().partition(b"\n")[0] if config.is_file() else b""
    if heading.startswith(b"# run "):
        if heading != f"# run {identity}".encode():
            raise InputError(
                f"{folder}: holds a run of other settings, data or model code; choose another "
                f"out=, with ckpt_path={folder} to train on from it"
            )
    elif folder.exists() and any(entry.name != LOCK_FILE for entry in folder_contents(folder)):
        raise InputError(f"{folder}: is not empty and holds no run; choose another out=")


def _prepare(folder: RunFolder, config: Config, identity: str) -> None:
    for place in (folder.path, folder.checkpoint.parent):
        remove_drafts(place)
    content = yaml.safe_dump(config, sort_keys=False, allow_unicode=True)
    write_atomic(folder.path / CONFIG_FILE, f"# run {identity}\n{content}")
