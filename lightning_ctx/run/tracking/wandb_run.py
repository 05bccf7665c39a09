"""One W&B run: offline unless asked, never with a login prompt, its files in the run's folder."""

import math
import os
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import msgspec
import wandb
from pytorch_lightning.loggers import WandbLogger

from lightning_ctx.core.errors import InputError
from lightning_ctx.core.outputs import write_atomic
from lightning_ctx.core.run_files import RunMetrics
from lightning_ctx.core.settings import Config
from lightning_ctx.data.cache import digest
from lightning_ctx.report.analysis import Analysis
from lightning_ctx.report.wording import difference
from lightning_ctx.run.tracking import STEP, VARIANT_ON_DATA
from lightning_ctx.run.tracking.media import error_shares, result_media

FACTS = ("variant", "test_data", "data_name", "chosen_epoch", "simulated", "upper_bound")
LONGEST_TAG = 64  # W&B's limit


class WandbRun:
    """A `WandbLogger`, and what a run adds to it: its start, its results and its end."""

    def __init__(self, folder: Path, config: Config, simulated: bool) -> None:
        self.config, self.simulated, self.settings = config, simulated, config["logger"]
        self.home, self.online = folder.resolve() / "wandb", self.settings["mode"] == "online"
        # W&B continues a run that is given its id again, but only online and in the same project.
        project = digest([self.settings["entity"], self.settings["project"]])
        self._id_file = self.home / f"run-id-{project}"
        self.continued = self.online and self._id_file.exists()
        self.logger = WandbLogger(save_dir=folder)  # idle, on all processes but the first
        self._cleanup: ExitStack | None = None

    def start(self, variant_on_data: str) -> None:
        """On the first process."""
        # A new W&B run gets the whole history again, so a stopped offline one would be a copy.
        for stopped in self.home.glob("offline-run-*"):
            shutil.rmtree(stopped)
        self.home.mkdir(exist_ok=True)
        # Tables wait in the data folder until they are synced, so it belongs with the run.
        places = {"WANDB_DATA_DIR": self.home / "data", "WANDB_CACHE_DIR": self.home / "cache"}
        with ExitStack() as cleanup:
            cleanup.enter_context(_environment({name: str(path) for name, path in places.items()}))
            cleanup.callback(wandb.teardown)
            with connected(self.online):
                run = self._init(self.config | {VARIANT_ON_DATA: variant_on_data})
            self._cleanup = cleanup.pop_all()
        if self.online:
            write_atomic(self._id_file, run.id)
        run.define_metric("*", step_metric=STEP)
        self.logger = WandbLogger(experiment=run, save_dir=self.home.parent)

    def _init(self, config: Config) -> wandb.Run:
        name, settings = config["name"], self.settings
        tags = [name, "simulated" if self.simulated else "real", *settings["tags"]]
        return wandb.init(
            dir=self.home.parent,
            config=config,
            name=f"{name}-seed{config['seed']}",
            project=settings["project"],
            entity=settings["entity"],
            group=settings["group"] or name,
            tags=[tag[:LONGEST_TAG] for tag in tags],
            mode=settings["mode"],
            id=self._id_file.read_text() if self.continued else None,
            resume="allow" if self.continued else None,
            settings=wandb.Settings(silent=not self.online, console="off"),
        )

    def log_results(
        self,
        metrics: RunMetrics,
        analysis: Analysis,
        chosen_row: Mapping[str, Any],
        model_folder: Path | None,
    ) -> None:
        """The summary holds the chosen checkpoint's figures, in place of the last epoch's."""
        run = self.logger.experiment
        run.log(result_media(analysis, drawn=self.config["data"]["annotations"] is None))
        summary = {**chosen_row, **_summary(metrics, analysis), **error_shares(analysis)}
        run.summary.update({name: value for name, value in summary.items() if value is not None})
        if metrics.upper_bound:
            run.tags = tuple(dict.fromkeys([*run.tags, "upper_bound"]))
        if model_folder:
            name = re.sub(r"[^A-Za-z0-9_.-]", "-", metrics.variant)
            metadata = msgspec.to_builtins(metrics)
            artifact = wandb.Artifact(f"{name}-model", "model", metadata=metadata)
            for file in sorted(model_folder.iterdir()):
                artifact.add_file(str(file), skip_cache=True)
            run.log_artifact(artifact)

    def finish(self, failed: bool = False) -> None:
        """End the run, so that the next job of a sweep starts its own."""
        if self._cleanup is not None:
            cleanup, self._cleanup = self._cleanup, None
            with cleanup:
                self.logger.experiment.finish(exit_code=int(failed))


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


def _summary(metrics: RunMetrics, analysis: Analysis) -> dict[str, Any]:
    summary = {name: getattr(metrics, name) for name in FACTS}
    for name, value in metrics.rescored.items():
        summary[f"gain/{name}"] = difference(metrics.baseline[name], value)
    for name, interval in analysis.intervals.figures.items() if analysis.intervals else ():
        ends = {f"gain/{name}_low": interval.low, f"gain/{name}_high": interval.high}
        summary |= {key: end for key, end in ends.items() if math.isfinite(end)}
    return summary
