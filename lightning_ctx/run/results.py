"""What an experiment leaves: its history, the saved model, the report, W&B and metrics.json."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from lightning_ctx import report
from lightning_ctx.callbacks.history import History, Row
from lightning_ctx.core.detections import Detections
from lightning_ctx.core.errors import InputError, say
from lightning_ctx.core.outputs import write_atomic
from lightning_ctx.core.settings import Config
from lightning_ctx.data.datamodule import DetectionData
from lightning_ctx.metrics.summary import evaluate
from lightning_ctx.networks import Network
from lightning_ctx.report.terminal import print_figures
from lightning_ctx.rescoring.blend import Blend
from lightning_ctx.rescoring.saved_model import ModelCard, save_model
from lightning_ctx.rescoring.torch_model import TorchModel
from lightning_ctx.run.folder import RunFolder
from lightning_ctx.run.scene_trials import SceneTrials

if TYPE_CHECKING:
    from lightning_ctx.run.tracking import Tracker

COLUMN_TITLES = {"baseline": "detector", "refined": "with boxes", "input_maps": "input maps"}


@contextmanager
def tracking(config: Config, folder: RunFolder, history: History) -> Iterator[Tracker]:
    """Send each epoch's figures to the terminal, history.csv and W&B."""
    from lightning_ctx.run.tracking import Tracker  # only the first process waits for this import

    simulated, name, logger = _is_simulated(config), config["name"], config["logger"]
    say(f"Run folder: {folder.path}" + " (the detections are SIMULATED)" * simulated)
    tags = [name, "simulated" if simulated else "real", *logger["tags"]]
    options = logger | {"tags": tags, "group": logger["group"] or name}
    tracker = Tracker(folder.path, config, name=f"{name}-seed{config['seed']}", **options)
    history.listeners += [_say_epoch, tracker.log_epoch]
    history.listeners.append(lambda _: folder.write_history(history.rows))
    try:
        yield tracker
    finally:
        tracker.finish(exit_code=int(sys.exception() is not None))


def _say_epoch(row: Row) -> None:
    ours, theirs = (100 * (row[name] or 0) for name in ("val/AP", "val_detector/AP"))
    losses = f"train loss {row['train/loss']:.4f}  val loss {row['val/loss']:.4f}"
    say(f"epoch {row['epoch']:3}  {losses}  val AP {ours:.2f} (detector {theirs:.2f})")


def _is_simulated(config: Config) -> bool:
    return config["data"]["detector"] is not None


def publish(
    config: Config,
    folder: RunFolder,
    data: DetectionData,
    network: Network,
    scorings: dict[str, Detections],
    history: History,
    tracker: Tracker,
) -> None:
    assert data.test is not None
    annotations, simulated = data.test.annotations, _is_simulated(config)
    figures = {
        name: evaluate(annotations, detections, config["evaluator"]).figures
        for name, detections in scorings.items()
    }
    metrics = {
        "experiment": config["name"],
        "variant": config["name"],
        "seed": config["seed"],
        "simulated": simulated,
        "upper_bound": network.needs_labels,
        "test_data": data.test.fingerprint(),
        "test_images": len(annotations.images),
        "chosen_epoch": history.chosen_epoch,
        **figures,
    }

    rescore, model_folder = None, None
    if not network.needs_labels:
        classes, vectors = data.train.annotations.classes, data.serves_vectors(network)
        unguarded = Blend.uncalibrated(np.ones(len(classes)))
        moved = unguarded if "refined" in scorings else None
        card = ModelCard(config["model"]["network"], classes, vectors, unguarded, moved, simulated)
        model_folder = folder.path / "model"
        save_model(model_folder, card, network)
        trials = SceneTrials(network.eval(), data.test, scorings["baseline"])
        rescore = trials.rescore if vectors else TorchModel(card, network).rescore

    images = Path(config["data"]["images"] or "").expanduser()
    analysis = report.write_report(
        folder.path / "report.html",
        annotations,
        scorings["rescored"],
        scorings["baseline"],
        title=f"{config['name']}, seed {config['seed']}",
        simulated=simulated,
        upper_bound=network.needs_labels,
        image_dir=images if config["data"]["images"] and images.is_dir() else None,
        history=history.rows,
        rescore=rescore,
        resamples=config["report"]["resamples"],
    )
    tracker.log_results(metrics, analysis, history.chosen_row, model_folder)
    tracker.finish()
    write_atomic(folder.metrics, msgspec.json.format(msgspec.json.encode(metrics)))
    _print_table(folder, metrics)


def repeat_results(folder: RunFolder) -> None:
    say(f"{folder.path}: this run has already finished. To repeat it, choose another out=")
    try:
        _print_table(folder, msgspec.json.decode(folder.metrics.read_bytes(), type=dict))
    except (msgspec.DecodeError, KeyError) as error:
        raise InputError(f"{folder.metrics}: damaged; remove it to have it written anew") from error


def _print_table(folder: RunFolder, metrics: dict[str, Any]) -> None:
    title = f"{metrics['experiment']} on {metrics['test_images']:,} test images"
    title += ", SIMULATED detections" * metrics["simulated"]
    title += " (UPPER BOUND: it reads the true labels)" * metrics["upper_bound"]
    scorings = {name: row for name, row in metrics.items() if isinstance(row, dict)}
    print_figures({COLUMN_TITLES.get(name, name): row for name, row in scorings.items()}, title)
    say(f"Report: {folder.path / 'report.html'}")
