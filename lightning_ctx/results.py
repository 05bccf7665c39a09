"""What a finished experiment leaves: the saved model, the report, W&B, metrics.json and a table."""

from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from lightning_ctx.blend import Blend
from lightning_ctx.callbacks.history import History
from lightning_ctx.data.datamodule import DetectionData
from lightning_ctx.detections import Detections
from lightning_ctx.errors import say
from lightning_ctx.metrics.summary import evaluate
from lightning_ctx.networks import Network
from lightning_ctx.outputs import write_atomic
from lightning_ctx.report import write_report
from lightning_ctx.report.terminal import print_figures
from lightning_ctx.rescorer import Rescorer
from lightning_ctx.run_folder import RunFolder
from lightning_ctx.saved_model import ModelCard, save_model
from lightning_ctx.settings import Config
from lightning_ctx.tracking import Tracker

COLUMN_TITLES = {"baseline": "detector", "refined": "with boxes", "input_maps": "input maps"}


def publish(
    config: Config,
    folder: RunFolder,
    data: DetectionData,
    network: Network,
    scorings: dict[str, Detections],
    history: History,
    tracker: Tracker,
) -> dict[str, Any]:
    assert data.test is not None
    annotations, simulated = data.test.annotations, config["data"]["detector"] is not None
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
        "chosen_epoch": history.chosen_epoch,
        **figures,
    }

    rescorer, model_folder = None, None
    if not network.needs_labels:
        classes = data.train.annotations.classes
        unguarded = Blend.uncalibrated(np.ones(len(classes)))
        vectors = network.reads_class_scores and data.has_class_scores
        moved = unguarded if "refined" in scorings else None
        card = ModelCard(config["model"]["network"], classes, vectors, unguarded, moved, simulated)
        rescorer, model_folder = Rescorer(card, network), folder.path / "model"
        save_model(model_folder, card, network)

    images = Path(config["data"]["images"] or "").expanduser()
    analysis = write_report(
        folder.path / "report.html",
        annotations,
        scorings["rescored"],
        scorings["baseline"],
        title=f"{config['name']}, seed {config['seed']}",
        simulated=simulated,
        upper_bound=network.needs_labels,
        image_dir=images if config["data"]["images"] and images.is_dir() else None,
        history=history.rows,
        rescore=rescorer.rescore if rescorer and not rescorer.card.class_scores else None,
        resamples=config["report"]["resamples"],
    )
    tracker.log_results(metrics, analysis, history.chosen_row, model_folder)
    write_atomic(folder.metrics, msgspec.json.format(msgspec.json.encode(metrics)))

    title = f"{config['name']} on {len(annotations.images):,} test images"
    title += ", SIMULATED detections" * simulated
    title += " (UPPER BOUND: it reads the true labels)" * network.needs_labels
    print_figures({COLUMN_TITLES.get(name, name): row for name, row in figures.items()}, title)
    say(f"Report: {folder.path / 'report.html'}")
    return metrics
