"""What an experiment leaves: the saved model, the report, W&B's summary and metrics.json."""

from pathlib import Path
from typing import Any

import msgspec

from lightning_ctx import report
from lightning_ctx.callbacks.evaluator import DetectionEvaluator
from lightning_ctx.callbacks.history import History
from lightning_ctx.core.errors import InputError, say
from lightning_ctx.core.outputs import write_atomic
from lightning_ctx.core.run_files import BASELINE, REPORT_FILE, RESCORED, RunMetrics
from lightning_ctx.core.settings import Config
from lightning_ctx.data.datamodule import DetectionData
from lightning_ctx.modules import RescoringModule
from lightning_ctx.report.details import write_details
from lightning_ctx.report.influence import Rescore
from lightning_ctx.report.terminal import print_figures
from lightning_ctx.rescoring.torch_model import TorchModel
from lightning_ctx.run.folder import RunFolder
from lightning_ctx.run.identity import data_name, train_fingerprint
from lightning_ctx.run.loggers import RunLog
from lightning_ctx.run.pair_rescoring import PairRescorer


def run_metrics(
    config: Config,
    data: DetectionData,
    module: RescoringModule,
    evaluator: DetectionEvaluator,
    chosen_epoch: int,
) -> RunMetrics:
    figures: dict[str, Any] = evaluator.figures
    return RunMetrics(
        experiment=config["name"],
        variant=config["name"],
        seed=config["seed"],
        simulated=data.simulated,
        upper_bound=module.network.needs_labels,
        train_data=train_fingerprint(data),
        test_data=evaluator.split.fingerprint,
        data_name=data_name(config),
        test_images=len(evaluator.split.images),
        chosen_epoch=chosen_epoch,
        **figures,
    )


def publish(
    config: Config, data: DetectionData, module: RescoringModule, history: History, log: RunLog
) -> None:
    """After the test, whose detections the history's evaluator still holds."""
    evaluator, folder = history.evaluator, log.folder
    metrics = run_metrics(config, data, module, evaluator, history.chosen_epoch)
    model_folder = None if metrics.upper_bound else folder.path / "model"
    if model_folder:
        module.save_model(model_folder)

    images = config["data"]["images"] and Path(config["data"]["images"]).expanduser()
    analysis = report.write_report(
        folder.path / REPORT_FILE,
        evaluator.split.annotations,
        evaluator.detections[RESCORED.key],
        evaluator.detections[BASELINE.key],
        title=f"{config['name']}, seed {config['seed']}",
        note=_note(module),
        simulated=metrics.simulated,
        upper_bound=metrics.upper_bound,
        image_dir=images if images and images.is_dir() else None,
        history=history.rows,
        rescore=_rescoring(module, evaluator),
        resamples=config["report"]["resamples"],
        threshold=config["threshold"],
        tested_epoch=history.chosen_epoch,
    )
    write_details(folder.path, analysis, evaluator.detections)
    if log.wandb is not None:
        log.wandb.log_results(metrics, analysis, history.chosen_row, model_folder)
        log.wandb.finish()
    write_atomic(folder.metrics, msgspec.json.format(msgspec.json.encode(metrics)))
    print_results(metrics)
    if note := _note(module):
        say(note)
    say(f"Report: {folder.path / REPORT_FILE}")


def _note(module: RescoringModule) -> str:
    if module.linking.stretched:
        return "The videos are few, so stretches of them are tested. The figures hold for these."
    if (fusion := module.linking.fusion) is None:
        return ""
    best = fusion.sources[fusion.best].name
    return f"The detector that is compared is the best of {len(fusion.sources)} sources: {best}."


def _rescoring(module: RescoringModule, evaluator: DetectionEvaluator) -> Rescore | None:
    """What the report calls to see which neighbours moved a score, where only they can have."""
    network = module.network.eval()
    if network.needs_labels or module.linking.fusion or module.linking.video:
        return None
    if module.batching.class_scores:
        return PairRescorer(network, evaluator.split, evaluator.detections[BASELINE.key]).rescore
    return TorchModel(module.model_card(), network).rescore


def repeat_results(folder: RunFolder) -> None:
    say(f"{folder.path}: this run has already finished. To repeat it, choose another out=")
    try:
        print_results(msgspec.json.decode(folder.metrics.read_bytes(), type=RunMetrics))
    except msgspec.DecodeError as error:
        raise InputError(f"{folder.metrics}: damaged; remove it to have it written anew") from error
    say(f"Report: {folder.path / REPORT_FILE}")


def print_results(metrics: RunMetrics) -> None:
    title = f"{metrics.experiment} on {metrics.test_images:,} test images"
    if metrics.simulated:
        title += ", SIMULATED detections"
    if metrics.upper_bound:
        title += " (UPPER BOUND: it reads the true labels)"
    print_figures({scoring.title: row for scoring, row in metrics.figures().items()}, title)
    if metrics.simulated:
        say("Gains on simulated detections are far above real ones; see docs/results.md")
