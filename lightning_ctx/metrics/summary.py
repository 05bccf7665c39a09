"""All the figures of one set of detections."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from lightning_ctx.core.detections import Annotations, Array, Detections
from lightning_ctx.core.run_files import Figures
from lightning_ctx.metrics.calibration import Reliability, reliability
from lightning_ctx.metrics.coco import coco_tables
from lightning_ctx.metrics.lrp import optimal_lrp
from lightning_ctx.metrics.ranking import AT_50, all_point_ap, defined_mean, rank_by_class
from lightning_ctx.metrics.thresholds import Outcomes

AP_FIGURES = ("AP", "AP50", "AP75", "APs", "APm", "APl")
AR_FIGURES = ("AR1", "AR10", "AR100", "ARs", "ARm", "ARl")
LRP_FIGURES = ("moLRP", "moLRP_loc", "moLRP_fp", "moLRP_fn")
FIGURES = (*AP_FIGURES, *AR_FIGURES, *LRP_FIGURES, "LaECE", "VOC_mAP")
LOWER_IS_BETTER = (*LRP_FIGURES, "oLRP", "LaECE", "false_alarms")

_FROM_RANKING = ("oLRP", "oLRP_loc", "oLRP_fp", "oLRP_fn", "threshold", "LaECE", "VOC_AP")


@dataclass(frozen=True)
class Evaluation:
    figures: Figures  # each of `FIGURES`, from 0 to 1; None where undefined
    per_class: dict[str, Array]  # (C,) AP, AP50 and each of `_FROM_RANKING`; NaN where undefined
    reliability: Reliability


def evaluate(
    annotations: Annotations,
    detections: Detections,
    backend: str = "hotcoco",
    threshold: float | None = None,
) -> Evaluation:
    """Evaluate detections on the images and classes of the annotations.

    A score `threshold` adds precision, recall, F1 and false alarms an image at that threshold.
    """
    precision, recall = coco_tables(annotations, detections, backend)
    ap = precision.mean(axis=1)  # (IoU, class, size)
    rankings = rank_by_class(annotations, detections, AT_50)
    calibration = reliability(rankings)

    table = np.full((len(_FROM_RANKING), len(annotations.classes)), np.nan)
    for ranking, error in zip(rankings, calibration.class_errors(), strict=True):
        table[:, ranking.label] = (*optimal_lrp(ranking), error, all_point_ap(ranking))
    per_class = {"AP": ap[..., 0].mean(axis=0), "AP50": ap[0, :, 0]}
    per_class |= dict(zip(_FROM_RANKING, table, strict=True))

    averaged = {"AP": per_class["AP"], "AP50": per_class["AP50"], "AP75": ap[5, :, 0]}
    averaged |= {f"AR{limit}": recall[..., 0, index] for index, limit in enumerate((1, 10, 100))}
    for index, size in enumerate("sml", start=1):
        averaged |= {f"AP{size}": ap[..., index], f"AR{size}": recall[..., index, -1]}
    averaged |= {name: per_class[name.removeprefix("m")] for name in LRP_FIGURES}
    averaged |= {"LaECE": per_class["LaECE"], "VOC_mAP": per_class["VOC_AP"]}
    figures = {name: or_none(defined_mean(averaged[name])) for name in FIGURES}
    if threshold is not None:
        outcomes = Outcomes.of(annotations, detections)
        figures |= {name: or_none(value) for name, value in outcomes.pooled(threshold).items()}
        per_class |= outcomes.per_class(threshold)
    return Evaluation(figures, per_class, calibration)


def class_records(annotations: Annotations, evaluation: Evaluation) -> list[dict[str, Any]]:
    """The figures of each class that has objects, as plain values."""
    objects = annotations.objects_per_class()
    return [
        {"class": annotations.classes.names[label], "objects": int(objects[label])}
        | {name: or_none(values[label]) for name, values in evaluation.per_class.items()}
        for label in np.flatnonzero(objects)
    ]


def or_none(value: float) -> float | None:
    return None if np.isnan(value) else float(value)
