"""A progress bar on a terminal, and a plain line in a log."""

from typing import Any

from pytorch_lightning import Callback, LightningModule, Trainer
from rich.console import Console
from rich.progress import Progress

from lightning_ctx.core.errors import say


class ProgressBar(Callback):
    def __init__(self, description: str) -> None:
        self.description = description
        self.bar: Progress | None = None

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if not trainer.is_global_zero:
            return
        console, steps = Console(stderr=True), trainer.estimated_stepping_batches
        if console.is_terminal:
            self.bar = Progress(console=console, transient=True)
            self.task = self.bar.add_task(self.description, total=steps)
            self.bar.start()
        else:
            say(f"{self.description}: {steps:,} steps")

    def on_train_batch_end(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        if self.bar is not None:
            self.bar.update(self.task, completed=trainer.global_step)

    def on_train_end(self, *_: Any, **__: Any) -> None:
        if self.bar is not None:
            self.bar.stop()

    on_exception = on_train_end
