"""One W&B run: offline unless asked, never with a login prompt, its files in the run's folder."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Literal

import wandb

from lightning_ctx.core.errors import InputError
from lightning_ctx.report.analysis import Analysis
from lightning_ctx.report.wording import difference
from lightning_ctx.run.tracking.media import error_shares, result_media

MODES = ("offline", "online", "disabled")
SERIES = ("train", "val", "val_detector", "gate")  # prefixes of what is plotted against the epoch
SUMMARIES = {
    "rescored": "test",
    "baseline": "test_detector",
    "refined": "test_refined",
    "input_maps": "test_input_maps",
}
FACTS = ("variant", "test_data", "chosen_epoch", "simulated", "upper_bound")


class Tracker:
    def __init__(
        self,
        folder: Path,
        config: dict[str, Any],
        *,
        name: str,
        group: str,
        tags: Sequence[str] = (),
        project: str = "lightning-ctx",
        entity: str | None = None,
        mode: Literal["offline", "online", "disabled"] = "offline",
    ) -> None:
        if mode not in MODES:
            raise InputError(f"unknown W&B mode {mode!r}: choose from {', '.join(MODES)}")
        self._run: wandb.Run | None = None
        if mode == "disabled":
            return
        home = Path(folder).resolve() / "wandb"
        home.mkdir(parents=True, exist_ok=True)
        # Tables wait in the data folder until they are synced, so it belongs with the run.
        places = {"WANDB_DATA_DIR": str(home / "data"), "WANDB_CACHE_DIR": str(home / "cache")}
        with ExitStack() as cleanup:
            cleanup.enter_context(_environment(places))
            cleanup.callback(wandb.teardown)
            with connected(online=mode == "online"):
                self._run = wandb.init(
                    dir=home.parent,
                    config=config,
                    name=name,
                    group=group,
                    tags=[tag[:64] for tag in tags],  # W&B's limit
                    project=project,
                    entity=entity,
                    mode=mode,
                    settings=wandb.Settings(silent=mode == "offline", console="off"),
                )
            self._cleanup = cleanup.pop_all()
        for prefix in SERIES:
            self._run.define_metric(f"{prefix}/*", step_metric="epoch")

    def log_epoch(self, row: Mapping[str, Any]) -> None:
        if self._run:
            self._run.log(_defined(row))

    def log_results(
        self,
        metrics: Mapping[str, Any],
        analysis: Analysis,
        chosen_row: Mapping[str, Any] | None,
        model_dir: Path | None,
    ) -> None:
        """The summary holds the chosen checkpoint's figures, in place of the last epoch's."""
        if not self._run:
            return
        self._run.log(result_media(analysis))
        summary = {**(chosen_row or {}), **_summary(metrics, analysis), **error_shares(analysis)}
        self._run.summary.update(_defined(summary))
        marks = [mark for mark in ("simulated", "upper_bound") if metrics.get(mark)]
        self._run.tags = tuple(dict.fromkeys([*(self._run.tags or ()), *marks]))
        if model_dir:
            name = re.sub(r"[^A-Za-z0-9_.-]", "-", metrics["variant"])[:100]
            artifact = wandb.Artifact(f"{name}-model", "model", metadata=dict(metrics))
            for file in filter(Path.is_file, sorted(model_dir.rglob("*"))):
                artifact.add_file(str(file), str(file.relative_to(model_dir)), skip_cache=True)
            self._run.log_artifact(artifact)

    def finish(self, exit_code: int = 0) -> None:
        """End the run, so that the next job of a sweep starts its own."""
        if self._run:
            run, self._run = self._run, None
            with self._cleanup:
                run.finish(exit_code)


@contextmanager
def connected(online: bool = True) -> Iterator[None]:
    """Use the stored login without ever asking for one, and give W&B's refusals as one line."""
    try:
        if online and not wandb.login(prompt=False, verify=False):
            raise InputError("W&B: not logged in; run `wandb login` or set WANDB_API_KEY")
        yield
    except wandb.Error as error:
        raise InputError(f"W&B: {error}") from None


@contextmanager
def _environment(values: Mapping[str, str]) -> Iterator[None]:
    """Set the variables that the user has not set."""
    added = {name: value for name, value in values.items() if name not in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            os.environ.pop(name, None)


def _summary(metrics: Mapping[str, Any], analysis: Analysis) -> dict[str, Any]:
    summary = {name: metrics.get(name) for name in FACTS}
    for key, prefix in SUMMARIES.items():
        summary |= {f"{prefix}/{name}": value for name, value in (metrics.get(key) or {}).items()}
    for name, value in metrics["rescored"].items():
        summary[f"gain/{name}"] = difference(metrics["baseline"][name], value)
    if analysis.interval and analysis.interval.has_ends:
        summary |= {"gain/AP_low": analysis.interval.low, "gain/AP_high": analysis.interval.high}
    return summary


def _defined(row: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in row.items() if value is not None}
