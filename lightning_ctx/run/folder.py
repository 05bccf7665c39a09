"""Where a run writes, and whether it starts afresh or continues."""

import csv
import io
import itertools
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
import xxhash
import yaml
from filelock import FileLock, Timeout

from lightning_ctx.core.errors import InputError
from lightning_ctx.core.outputs import DRAFT_PREFIX, remove_drafts, write_atomic
from lightning_ctx.core.settings import Config

# A run may continue with other values of these. Files count by their content, not their paths.
INCIDENTAL = {
    "": ("out", "checkpoint", "checkpoint_every", "logger", "report", "guard"),
    "trainer": ("accelerator", "devices", "num_nodes", "strategy", "profiler", "detect_anomaly"),
    "data": (
        *("annotations", "detections", "test_annotations", "test_detections"),
        *("images", "classes", "cache"),
    ),
}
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
        """Written last, so it marks a finished run."""
        return self.path / "metrics.json"

    def write_history(self, rows: list[dict[str, Any]]) -> None:
        text = io.StringIO()
        writer = csv.DictWriter(text, list(rows[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
        write_atomic(self.path / "history.csv", text.getvalue())


def run_identity(config: Config, inputs: str) -> str:
    """A key for all that decides a run's figures. `inputs` is a key for the data and the code."""

    def essence(group: str, settings: Config) -> Config:
        return {key: value for key, value in settings.items() if key not in INCIDENTAL[group]}

    kept = essence("", config) | {g: essence(g, config[g]) for g in INCIDENTAL if g}
    return xxhash.xxh3_128_hexdigest(msgspec.json.encode([kept, inputs], order="sorted"))


@contextmanager
def claimed_folder(config: Config, inputs: str, sweep: Sweep | None) -> Iterator[RunFolder]:
    """The run's folder, locked. Its name follows from the run, so the same command finds it.

    One that the user named may hold this very run, finished; it is then left as it is.
    """
    identity = run_identity(config, inputs)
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
    config = folder / "config.yaml"
    heading = config.read_bytes().partition(b"\n")[0] if config.is_file() else b""
    if heading.startswith(b"# run "):
        if heading != f"# run {identity}".encode():
            raise InputError(
                f"{folder}: holds a run of other settings, data or model code; choose another out="
            )
    elif folder.exists() and any(
        not entry.name.startswith((LOCK_FILE, DRAFT_PREFIX)) for entry in folder.iterdir()
    ):
        raise InputError(f"{folder}: is not empty and holds no run; choose another out=")


def _prepare(folder: RunFolder, config: Config, identity: str) -> None:
    for place in (folder.path, folder.checkpoint.parent):
        remove_drafts(place)
    # A continued run logs its whole history again, so a stopped W&B run would be a second copy.
    for stopped in folder.path.glob("wandb/offline-run-*"):
        shutil.rmtree(stopped)
    content = yaml.safe_dump(config, sort_keys=False, allow_unicode=True)
    write_atomic(folder.path / "config.yaml", f"# run {identity}\n{content}")
