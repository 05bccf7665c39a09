"""All the figures of one set of detections."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from lightning_ctx.core.detections import Annotations, Array, Detections
from lightning_ctx.core.errors import InputError
from lightning_ctx.core.run_files import Figures
from lightning_ctx.metrics.bootstrap import average_precision
from lightning_ctx.metrics.calibration import Reliability, reliability
from lightning_ctx.metrics.coco import RECALL_LIMITS, coco_tables
from lightning_ctx.metrics.lrp import optimal_lrp
from lightning_ctx.metrics.matching import MAX_PER_IMAGE_AND_CLASS, most_rows
from lightning_ctx.metrics.ranking import AT_50, all_point_ap, defined_mean, rank_by_class
from lightning_ctx.metrics.thresholds import AT_EQUAL_RECALL, Outcomes

AP_FIGURES = ("AP", "AP50", "AP75", "APs", "APm", "APl")
AR_FIGURES = ("AR1", "AR10", "AR100", "ARs", "ARm", "ARl")
LRP_FIGURES = ("moLRP", "moLRP_loc", "moLRP_fp", "moLRP_fn")
FIGURES = (*AP_FIGURES, *AR_FIGURES, *LRP_FIGURES, "LaECE", "VOC_mAP")
LOWER_IS_BETTER = (*LRP_FIGURES, "oLRP", "LaECE", "false_alarms", AT_EQUAL_RECALL)

NOTABLE_CHANGE = 1e-4  # 0.01 points, the last digit that tables show

_FROM_RANKING = ("oLRP", "oLRP_loc", "oLRP_fp", "oLRP_fn", "threshold", "LaECE", "VOC_AP")


@dataclass(frozen=True)
class Evaluation:
    figures: Figures  # each of `FIGURES`, from 0 to 1; None where undefined
    per_class: dict[str, Array]  # (C,) AP, AP50 and each of `_FROM_RANKING`; NaN where undefined
    reliability: Reliability
    uncapped_ap: float | None  # AP over all rows, where the limit changes it; else None


def evaluate(
    annotations: Annotations,
    detections: Detections,
    backend: str = "hotcoco",
    threshold: float | None = None,
    limit: int | None = MAX_PER_IMAGE_AND_CLASS,
) -> Evaluation:
    """Evaluate detections on the images and classes of the annotations.

    A score `threshold` adds precision, recall, F1 and false alarms an image at that threshold.
    The other figures count the best `limit` rows of each class on an image, or all for None.
    """
    if threshold is not None and not 0 <= threshold <= 1:
        raise InputError(f"the threshold must be from 0 to 1, not {threshold}")
    crowding = most_rows(detections)
    enough = int(crowding.max(initial=MAX_PER_IMAGE_AND_CLASS))  # a limit that cuts no row
    most = min(limit or enough, enough)
    precision, recall = coco_tables(annotations, detections, backend, most)
    ap = precision.mean(axis=1)  # (IoU, class, size)
    rankings = rank_by_class(annotations, detections, AT_50, limit)
    calibration = reliability(rankings)

    table = np.full((len(_FROM_RANKING), len(annotations.classes)), np.nan)
    for ranking, error in zip(rankings, calibration.class_errors(), strict=True):
        table[:, ranking.label] = (*optimal_lrp(ranking), error, all_point_ap(ranking))
    per_class = {"AP": ap[..., 0].mean(axis=0), "AP50": ap[0, :, 0]}
    per_class |= dict(zip(_FROM_RANKING, table, strict=True))

    averaged = {"AP": per_class["AP"], "AP50": per_class["AP50"], "AP75": ap[5, :, 0]}
    averaged |= {f"AR{rows}": recall[rows][..., 0] for rows in RECALL_LIMITS}
    for index, size in enumerate("sml", start=1):
        averaged |= {f"AP{size}": ap[..., index], f"AR{size}": recall[most][..., index]}
    averaged |= {name: per_class[name.removeprefix("m")] for name in LRP_FIGURES}
    averaged |= {"LaECE": per_class["LaECE"], "VOC_mAP": per_class["VOC_AP"]}
    figures = {name: or_none(defined_mean(averaged[name])) for name in FIGURES}
    if limit is not None:
        figures[f"AR{limit}"] = or_none(defined_mean(recall[most][..., 0]))
    if threshold is not None:
        outcomes = Outcomes.of(annotations, detections)
        figures |= {name: or_none(value) for name, value in outcomes.pooled(threshold).items()}
        per_class |= outcomes.per_class(threshold)
    uncapped = _uncapped_ap(annotations, detections, per_class["AP"], crowding > most)
    return Evaluation(figures, per_class, calibration, uncapped)


def _uncapped_ap(
    annotations: Annotations, detections: Detections, class_aps: Array, capped: Array
) -> float | None:
    """Only the (C,) `capped` classes are matched again."""
    labels = np.flatnonzero(capped & ~np.isnan(class_aps)).tolist()
    if not labels:
        return None
    aps = class_aps.copy()
    part = annotations.on_classes(labels), detections.on_classes(labels)
    aps[labels] = average_precision(*part, limit=None)  # their mean stands for each
    uncapped = defined_mean(aps)
    return uncapped if abs(uncapped - defined_mean(class_aps)) >= NOTABLE_CHANGE else None


def class_records(
    annotations: Annotations, evaluation: Evaluation, labels: Iterable[int] | None = None
) -> list[dict[str, Any]]:
    """The figures of some classes as plain values; by default of those that have objects."""
    objects = annotations.objects_per_class()
    return [
        {"class": annotations.classes.names[label], "objects": int(objects[label])}
        | {name: or_none(values[label]) for name, values in evaluation.per_class.items()}
        for label in (np.flatnonzero(objects) if labels is None else labels)
    ]


def or_none(value: float) -> float | None:
    """As JSON can hold it."""
    return float(value) if np.isfinite(value) else None
