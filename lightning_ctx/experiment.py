"""One experiment: train a network, test its best epoch, and report it as it is."""

import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from pytorch_lightning import Trainer

from lightning_ctx.callbacks.checkpoints import Checkpoints, read_checkpoint
from lightning_ctx.callbacks.evaluation import Gathering
from lightning_ctx.callbacks.history import History, Row
from lightning_ctx.callbacks.progress import ProgressBar
from lightning_ctx.data.datamodule import DetectionData
from lightning_ctx.data.sources import DataSettings
from lightning_ctx.distributed import processes
from lightning_ctx.errors import InputError, say
from lightning_ctx.modules import RescoringModule
from lightning_ctx.results import publish
from lightning_ctx.run_folder import RunFolder, claim_folder
from lightning_ctx.settings import Config, section
from lightning_ctx.tracking import Tracker
from lightning_ctx.training import build_trainer, train, untrained_module


def run_experiment(config: Config, sweep: Path | None = None) -> dict[str, Any] | None:
    """What goes into metrics.json; None on all processes but the first."""
    settings = section(config, "data", DataSettings)
    data = DetectionData.from_settings(settings, config["seed"])
    assert data.val is not None and data.test is not None
    untrained_module(config, data)  # refuses bad settings before anything is written
    trainer = build_trainer(config, validates=True)
    gathering = Gathering(data.val, data.test)
    history = History(gathering, config["evaluator"])

    with ExitStack() as cleanup:
        folder, tracker = None, None
        if trainer.is_global_zero:
            folder, lock = claim_folder(config, data.fingerprint(), sweep)
            cleanup.callback(lock.release)
            tracker = _start_tracking(config, folder, history, cleanup)
        cleanup.enter_context(processes(trainer))
        folder = trainer.strategy.broadcast(folder)
        assert folder is not None

        if config["checkpoint"] is None:
            module = _train(config, trainer, data, folder, history)
        else:
            module = _restore(config, data, history)
        module.network.load_state_dict(trainer.strategy.broadcast(history.chosen_weights))
        trainer.callbacks = [gathering]  # type: ignore[attr-defined]
        trainer.test(module, datamodule=data, verbose=False)
        if tracker is None:
            return None
        return publish(config, folder, data, module.network, gathering.detections, history, tracker)


def _start_tracking(
    config: Config, folder: RunFolder, history: History, cleanup: ExitStack
) -> Tracker:
    simulated = config["data"]["detector"] is not None
    say(f"Run folder: {folder.path}" + (" (the detections are SIMULATED)" if simulated else ""))
    tags = [config["name"], "simulated" if simulated else "real", *config["logger"]["tags"]]
    options = config["logger"] | {
        "tags": tags,
        "group": config["logger"]["group"] or config["name"],
    }
    tracker = Tracker(folder.path, config, name=f"{config['name']}-seed{config['seed']}", **options)
    cleanup.callback(lambda: tracker.finish(exit_code=int(sys.exception() is not None)))
    history.listeners += [
        _say_epoch,
        tracker.log_epoch,
        lambda _: folder.write_history(history.rows),
    ]
    return tracker


def _say_epoch(row: Row) -> None:
    ours, theirs = (100 * (row[name] or 0) for name in ("val/AP", "val_detector/AP"))
    losses = f"train loss {row['train/loss']:.4f}  val loss {row['val/loss']:.4f}"
    say(f"epoch {row['epoch']:3}  {losses}  val AP {ours:.2f} (detector {theirs:.2f})")


def _train(
    config: Config, trainer: Trainer, data: DetectionData, folder: RunFolder, history: History
) -> RescoringModule:
    resume = trainer.strategy.broadcast(folder.checkpoint if folder.checkpoint.exists() else None)
    if resume and trainer.is_global_zero:
        say(f"Continuing from {resume}")
    classes = list(data.train.annotations.classes.names)
    checkpoints = Checkpoints(folder.checkpoint, config["checkpoint_every"], config, classes)
    callbacks = [history.gathering, history, checkpoints, ProgressBar(f"Training {config['name']}")]
    return train(config, trainer, data, callbacks, resume)


def _restore(config: Config, data: DetectionData, history: History) -> RescoringModule:
    """The module for a checkpoint that is only to be tested; `history` gets its weights."""
    path = Path(config["checkpoint"]).expanduser()
    checkpoint = read_checkpoint(path)
    header = checkpoint["lightning_ctx"]
    if header["config"]["model"]["network"] != config["model"]["network"]:
        raise InputError(f"{path}: holds another network: {header['config']['model']['network']}")
    if tuple(header["classes"]) != data.train.annotations.classes.names:
        raise InputError(f"{path}: was trained on other classes")
    history.load_state_dict(checkpoint["callbacks"][history.state_key])
    if not history.rows:
        raise InputError(f"{path}: was saved before the end of the first epoch")
    return untrained_module(config, data)
