"""Where a run writes, and whether it starts afresh or continues."""

import csv
import io
import itertools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout

from lightning_ctx.data.cache import digest
from lightning_ctx.errors import InputError
from lightning_ctx.outputs import DRAFT_PREFIX, remove_drafts, write_atomic
from lightning_ctx.settings import Config

# A run may continue with other values of these.
INCIDENTAL = ("out", "trainer", "logger", "report", "checkpoint_every")
LOCK_FILE = ".lock"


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


def claim_folder(config: Config, data_key: str, sweep: Path | None) -> tuple[RunFolder, FileLock]:
    """The run's folder, locked. Its name follows from the run, so the same command finds it."""
    essence = {key: value for key, value in config.items() if key not in INCIDENTAL}
    identity = digest([essence | {"data": config["data"] | {"cache": None}}, data_key])
    name = f"{config['name']}-seed{config['seed']}-{identity[:6]}"
    if sweep is not None or config["out"] is not None:
        folder = RunFolder(sweep / name if sweep else Path(str(config["out"])).expanduser())
        _check_same_run(folder.path, identity)
        if (lock := _lock(folder.path)) is None:
            raise InputError(f"{folder.path}: another run is writing here")
    else:
        for attempt in itertools.count(1):
            folder = RunFolder(Path("runs", name if attempt == 1 else f"{name}-{attempt}"))
            if not folder.metrics.exists() and (lock := _lock(folder.path)):
                break
    assert lock is not None
    for place in (folder.path, folder.checkpoint.parent):
        remove_drafts(place)
    content = yaml.safe_dump(config, sort_keys=False, allow_unicode=True)
    write_atomic(folder.path / "config.yaml", f"# run {identity}\n{content}")
    return folder, lock


def _lock(folder: Path) -> FileLock | None:
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / LOCK_FILE)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        return None
    return lock


def _check_same_run(folder: Path, identity: str) -> None:
    config = folder / "config.yaml"
    if config.exists():
        if not config.read_bytes().startswith(f"# run {identity}".encode()):
            raise InputError(
                f"{folder}: holds a run with other settings or data; choose another out="
            )
    elif folder.exists() and any(
        not entry.name.startswith((LOCK_FILE, DRAFT_PREFIX)) for entry in folder.iterdir()
    ):
        raise InputError(f"{folder}: is not empty and holds no run; choose another out=")
