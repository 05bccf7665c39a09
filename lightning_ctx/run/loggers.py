"""Where a run's figures go while it trains: the terminal, history.csv and a Lightning logger."""

from __future__ import annotations

from collections.abc import Sequence
from tempfile import TemporaryDirectory
from types import TracebackType
from typing import TYPE_CHECKING, Any, Literal

from hydra.utils import instantiate
from pytorch_lightning.loggers import Logger

from lightning_ctx.callbacks.history import Row
from lightning_ctx.core.errors import say
from lightning_ctx.core.settings import Config
from lightning_ctx.data.datamodule import DetectionData
from lightning_ctx.run.folder import RunFolder
from lightning_ctx.run.identity import variant_on_data
from lightning_ctx.training.trainer import refusing

if TYPE_CHECKING:
    from lightning_ctx.run.tracking.wandb_run import WandbRun


def check_logger(config: Config) -> None:
    """Refuse a logger that cannot be made, such as one whose package is missing."""
    if "_target_" in config["logger"]:
        with TemporaryDirectory() as folder, refusing("logger"):
            instantiate(config["logger"], save_dir=folder)


class RunLog:
    """A context that every process enters. Only the first writes."""

    def __init__(self, config: Config, folder: RunFolder, data: DetectionData, first: bool) -> None:
        self.config, self.folder, self.data, self.first = config, folder, data, first
        self.logger: Logger | Literal[False] = False
        self.wandb: WandbRun | None = None
        self._rows: list[Row] = []

    def __enter__(self) -> RunLog:
        settings, simulated = self.config["logger"], self.data.simulated
        if self.first:
            note = " (the detections are SIMULATED)" if simulated else ""
            say(f"Run folder: {self.folder.path}{note}")
        if "_target_" in settings:
            self.logger = logger = instantiate(settings, save_dir=str(self.folder.path))
            logger.log_hyperparams(self.config)
        elif settings["mode"] != "disabled":
            from lightning_ctx.run.tracking.wandb_run import WandbRun  # slow to import

            self.wandb = WandbRun(self.folder.path, self.config, simulated)
            if self.first:
                self.wandb.start(variant_on_data(self.config, self.data))
            self.logger = self.wandb.logger
        return self

    def __exit__(self, kind: Any, error: BaseException | None, trace: TracebackType | None) -> None:
        if self.wandb is not None:
            self.wandb.finish(failed=error is not None)

    def epoch_ended(self, row: Row) -> None:
        if not self.first:
            return
        self._rows.append(row)
        self.folder.write_history(self._rows)
        line = f"epoch {row['epoch']:3}  train loss {row['train/loss']:.4f}"
        if "val/loss" in row:
            ours, theirs = (100 * (row[name] or 0) for name in ("val/AP", "val_detector/AP"))
            line += f"  val loss {row['val/loss']:.4f}  val AP {ours:.2f} (detector {theirs:.2f})"
        say(line)

    def replay(self, rows: Sequence[Row]) -> None:
        """The epochs before a checkpoint, for whatever has not recorded them yet."""
        for row in rows:
            self.epoch_ended(row)
            if self.wandb is not None and not self.wandb.continued:
                figures = {k: v for k, v in row.items() if v is not None and k != "step"}
                self.wandb.logger.log_metrics(figures, step=row["step"] - 1)
