"""Read finished runs back from their folders."""

import csv
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import yaml

from lightning_ctx.core.data_settings import listed
from lightning_ctx.core.errors import InputError, say
from lightning_ctx.core.run_files import (
    CONFIG_FILE,
    HISTORY_FILE,
    METRICS_FILE,
    REPORT_FILE,
    RunMetrics,
    decisive_settings,
)
from lightning_ctx.report.details import DETAILS_FILE, Details

RUN_FILES = (METRICS_FILE, CONFIG_FILE, HISTORY_FILE, REPORT_FILE, DETAILS_FILE)


@dataclass(frozen=True)
class Run:
    folder: Path
    metrics: RunMetrics
    settings: dict[str, str]  # those that make its variant, by dotted name
    training_data: str  # equal for runs that trained on the same
    data_name: str
    history: list[dict[str, float]]
    details: Details | None  # runs of version 0.1 have none


def read_runs(folders: list[Path]) -> list[Run]:
    """Every finished run in or under the folders, oldest first."""
    found: set[Path] = set()
    for folder in folders:
        if not folder.is_dir():
            raise InputError(f"{folder}: no such folder")
        runs = {path.parent.resolve() for path in folder.rglob(METRICS_FILE)}
        if not runs:
            raise InputError(f"{folder}: holds no finished run (no {METRICS_FILE})")
        for path in sorted(folder.rglob(HISTORY_FILE)):
            if path.parent.resolve() not in runs:
                say(f"{path.parent}: left out, because it has not finished")
        found |= runs
    by_age = sorted(found, key=lambda run: ((run / METRICS_FILE).stat().st_mtime_ns, run))
    return [_read_run(folder) for folder in by_age]


def _read_run(folder: Path) -> Run:
    with _reading(folder / METRICS_FILE) as path:
        metrics = msgspec.json.decode(path.read_bytes(), type=RunMetrics)
    with _reading(folder / CONFIG_FILE) as path:
        config = msgspec.yaml.decode(path.read_bytes(), type=dict[str, Any])
        settings = {name: str(value) for name, value in decisive_settings(config) if name != "seed"}
        # Older runs kept neither a digest nor a name of their data, and only its paths tell.
        data = dict(config.get("data") or {})
        trained_on, tested_on = _paths(data, ""), _paths(data, "test_")
        training_data = metrics.train_data[:8] or " + ".join(trained_on)
        data_name = metrics.data_name or " + ".join(map(os.path.basename, tested_on or trained_on))
    with _reading(folder / HISTORY_FILE) as path:
        lines = path.read_text("utf-8").splitlines(keepends=True) if path.exists() else []
        history = [
            {name: float(value) for name, value in row.items() if value}
            for row in csv.DictReader(lines)
        ]
        if any("epoch" not in row for row in history):
            raise ValueError("a row has no epoch")
    with _reading(folder / DETAILS_FILE) as path:
        details = msgspec.json.decode(path.read_bytes(), type=Details) if path.exists() else None
    return Run(folder, metrics, settings, training_data, data_name, history, details)


def _paths(data: dict[str, Any], prefix: str) -> list[str]:
    given = (data.get(f"{prefix}annotations"), data.get(f"{prefix}detections"))
    return [os.path.normpath(path) for paths in given for path in listed(paths)]


@contextmanager
def _reading(path: Path) -> Iterator[Path]:
    try:
        yield path
    except (ValueError, TypeError, csv.Error, yaml.YAMLError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{path}: not a file that a run wrote: {cause}") from None
