"""Read finished runs back from their folders."""

import csv
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import yaml

from lightning_ctx.core.errors import InputError, say
from lightning_ctx.metrics.summary import Figures

RUN_FILES = ("metrics.json", "config.yaml", "history.csv", "report.html")
# Settings that say where a run took place, or which repeat it is: no part of the variant.
INCIDENTAL = (
    *("seed", "out", "logger", "report", "checkpoint_every", "data.cache"),
    *("trainer.accelerator", "trainer.devices", "trainer.num_nodes", "trainer.strategy"),
)


class Results(msgspec.Struct):
    """metrics.json"""

    variant: str
    seed: int
    test_data: str
    baseline: Figures
    rescored: Figures
    simulated: bool = False
    upper_bound: bool = False
    refined: Figures | None = None
    input_maps: Figures | None = None


@dataclass(frozen=True)
class Run:
    folder: Path
    results: Results
    settings: dict[str, str]  # by dotted name
    history: list[dict[str, float]]


def read_runs(folders: list[Path]) -> list[Run]:
    """Every finished run in or under the folders, oldest first."""
    found: set[Path] = set()
    for folder in folders:
        if not folder.is_dir():
            raise InputError(f"{folder}: no such folder")
        runs = {path.parent.resolve() for path in folder.rglob("metrics.json")}
        if not runs:
            raise InputError(f"{folder}: holds no finished run (no metrics.json)")
        for path in sorted(folder.rglob("history.csv")):
            if path.parent.resolve() not in runs:
                say(f"{path.parent}: left out, because it has not finished")
        found |= runs
    by_age = sorted(found, key=lambda run: ((run / "metrics.json").stat().st_mtime_ns, run))
    return [_read_run(folder) for folder in by_age]


def _read_run(folder: Path) -> Run:
    with _reading(folder / "metrics.json") as path:
        results = msgspec.json.decode(path.read_bytes(), type=Results)
    with _reading(folder / "config.yaml") as path:
        settings = dict(_flatten(msgspec.yaml.decode(path.read_bytes(), type=dict[str, Any])))
    with _reading(folder / "history.csv") as path:
        lines = path.read_text("utf-8").splitlines(keepends=True) if path.exists() else []
        history = [
            {name: float(value) for name, value in row.items() if value}
            for row in csv.DictReader(lines)
        ]
        if any("epoch" not in row for row in history):
            raise ValueError("a row has no epoch")
    return Run(folder, results, settings, history)


@contextmanager
def _reading(path: Path) -> Iterator[Path]:
    try:
        yield path
    except (ValueError, TypeError, csv.Error, yaml.YAMLError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{path}: not a file that a run wrote: {cause}") from None


def _flatten(config: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in config.items():
        name = f"{prefix}{key}"
        if name in INCIDENTAL:
            continue
        if isinstance(value, Mapping):
            yield from _flatten(value, f"{name}.")
        else:
            yield name, str(value)
