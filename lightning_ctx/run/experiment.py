"""One experiment: train a network, test its best epoch, and report it as it is."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

from pytorch_lightning import Trainer
from pytorch_lightning.utilities.exceptions import MisconfigurationException

from lightning_ctx.callbacks.checkpoints import LatestCheckpoint
from lightning_ctx.callbacks.epoch_loss import EpochLoss
from lightning_ctx.callbacks.evaluator import DetectionEvaluator
from lightning_ctx.callbacks.history import History
from lightning_ctx.callbacks.progress import ProgressBar
from lightning_ctx.core.errors import InputError, say
from lightning_ctx.core.settings import Config
from lightning_ctx.data.datamodule import DetectionData
from lightning_ctx.data.seen import keys_of, without_seen
from lightning_ctx.modules import RescoringModule
from lightning_ctx.run.earlier import as_trained, check_earlier_run, earlier_checkpoint
from lightning_ctx.run.folder import RunFolder, Sweep, claimed_folder
from lightning_ctx.run.identity import run_identity
from lightning_ctx.run.loggers import RunLog, check_logger
from lightning_ctx.run.results import print_results, publish, repeat_results, run_metrics
from lightning_ctx.training.checkpoint_files import describe_run, read_checkpoint
from lightning_ctx.training.distributed import check_launch, processes
from lightning_ctx.training.factory import build_module
from lightning_ctx.training.settings import run_settings
from lightning_ctx.training.trainer import build_trainer


def run_experiment(config: Config, sweep: Sweep | None = None) -> None:
    """Every process runs this. The first alone writes the run's folder."""
    settings = run_settings(config)
    launcher = build_trainer(config)  # the run's own Trainer needs the folder, which this agrees on
    check_launch(launcher)
    check_logger(config)
    data = DetectionData.from_settings(settings.data)
    if (earlier := earlier_checkpoint(config)) is not None:
        config = as_trained(config, earlier)
    module = build_module(config, data)
    if earlier is not None:
        check_earlier_run(earlier, config, module, data)
    _leave_out_seen_images(module, data, trains=settings.checkpoint is None)

    with ExitStack() as cleanup:
        folder = None
        if launcher.is_global_zero and not launcher.fast_dev_run:  # type: ignore[attr-defined]
            identity = run_identity(config, data, module, earlier)
            folder = cleanup.enter_context(claimed_folder(config, identity, sweep))
            if folder.metrics.exists():
                repeat_results(folder)
                folder = None

        with processes(launcher, config):
            if launcher.fast_dev_run:  # type: ignore[attr-defined]
                return _try_out(config, module, data)
            if (folder := launcher.strategy.broadcast(folder)) is None:
                return
            log = cleanup.enter_context(RunLog(config, folder, data, launcher.is_global_zero))
            start = launcher.strategy.broadcast(_starting_point(folder, earlier))
            again = f"the same command with out={sweep.folder}" if sweep else "the same command"
            try:
                history = _train_and_test(config, module, data, log, start, again)
            except MisconfigurationException as error:
                raise InputError(f"bad trainer settings: {error}") from error

        if launcher.is_global_zero:
            publish(config, data, module, history, log)


def _leave_out_seen_images(module: RescoringModule, data: DetectionData, trains: bool) -> None:
    """Now, not when the test starts: a run with nothing left to test on is refused at once."""
    assert data.val is not None and data.test is not None
    if trains:
        module.note_seen(keys_of(data.train, data.val))
    data.test = without_seen(data.test, module.seen_images)


def _starting_point(folder: RunFolder, earlier: Path | None) -> Path | None:
    return folder.checkpoint if folder.checkpoint.exists() else earlier


def _train_and_test(
    config: Config,
    module: RescoringModule,
    data: DetectionData,
    log: RunLog,
    start: Path | None,
    again: str,
) -> History:
    loss, evaluator = EpochLoss(), DetectionEvaluator(config["evaluator"], config["threshold"])
    history = History(loss, evaluator, log.epoch_ended)
    callbacks = [loss, evaluator, history]
    if not config["trainer"].get("enable_progress_bar"):
        callbacks.append(ProgressBar(f"Training {config['name']}"))
    if config["trainer"].get("enable_checkpointing", True):
        path, about = log.folder.checkpoint, describe_run(config, module)
        callbacks.append(LatestCheckpoint(path, config["checkpoint_every"], about, again))
    trainer = build_trainer(config, callbacks, logger=log.logger, default_root_dir=log.folder.path)

    checkpoint: dict[str, Any] = {}
    if start is not None:
        checkpoint = read_checkpoint(start)
        history.load_state_dict(checkpoint["callbacks"][history.state_key])
        log.replay(history.rows)
    finished = start == log.folder.checkpoint and checkpoint.get("stopped_early")
    if config["checkpoint"] is None and not finished:
        if start is not None and trainer.is_global_zero:
            say(f"Continuing from {start}")
        trainer.fit(module, datamodule=data, ckpt_path=start)
    if not history.chosen_weights:
        raise InputError("the trainer's settings leave no step of training")
    module.network.load_state_dict(history.chosen_weights)
    _test(trainer, module, data)
    return history


def _test(trainer: Trainer, module: RescoringModule, data: DetectionData) -> None:
    if not trainer.test(module, datamodule=data, verbose=False):
        raise InputError("the trainer's settings leave no image to test on")


def _try_out(config: Config, module: RescoringModule, data: DetectionData) -> None:
    """Lightning's `fast_dev_run`: a batch of each stage, and no files."""
    evaluator = DetectionEvaluator(config["evaluator"], config["threshold"])
    trainer = build_trainer(config, [evaluator])
    trainer.fit(module, datamodule=data)
    _test(trainer, module, data)
    if trainer.is_global_zero:
        print_results(run_metrics(config, data, module, evaluator, chosen_epoch=1))
        say("fast_dev_run: every stage works; nothing was saved")
