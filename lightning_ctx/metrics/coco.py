"""COCO's precision and recall tables, from hotcoco (compiled) or pycocotools (the reference)."""

import io
from contextlib import redirect_stdout
from typing import Any

import numpy as np

from lightning_ctx.core.detections import Annotations, Array, Boxes, Detections
from lightning_ctx.core.errors import InputError

RECALL_LIMITS = (1, 10, 100)


def coco_tables(
    annotations: Annotations, detections: Detections, backend: str, limit: int
) -> tuple[Array, dict[int, Array]]:
    """Precision (IoU, recall, class, size) at the limit, and recall (IoU, class, size) by limit.

    Sizes are all, small, medium and large. NaN where there is no object.
    """
    if backend not in BACKENDS:
        raise InputError(f"unknown evaluator {backend!r}: choose from {', '.join(BACKENDS)}")
    limits = sorted({*RECALL_LIMITS, limit})
    with redirect_stdout(io.StringIO()):
        evaluator = BACKENDS[backend](annotations, detections)
        evaluator.params.maxDets = limits
        evaluator.evaluate()
        evaluator.accumulate()
    tables = evaluator.eval
    precision, recall = tables["precision"][..., limits.index(limit)], tables["recall"]
    recalls = np.moveaxis(np.where(recall < 0, np.nan, recall), -1, 0)
    return np.where(precision < 0, np.nan, precision), dict(zip(limits, recalls, strict=True))


def _hotcoco(annotations: Annotations, detections: Detections) -> Any:
    from hotcoco import COCO, COCOeval

    truth = COCO.from_arrays(
        **_catalogue(annotations),
        image_ids=annotations.image,
        category_ids=annotations.label,
        boxes=annotations.boxes,
        area=annotations.area,
        iscrowd=annotations.crowd,
    )
    rows = (detections.image, detections.boxes, detections.scores, detections.label)
    return COCOeval(truth, truth.load_res(np.column_stack(rows).astype(np.float64)), "bbox")


def _pycocotools(annotations: Annotations, detections: Detections) -> Any:
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    def dataset(rows: Boxes, **extra: Array) -> Any:
        # Ids start at 1, because pycocotools takes a match with id 0 for no match.
        columns = {"id": np.arange(len(rows)) + 1, "bbox": rows.boxes, **extra}
        columns |= {"image_id": rows.image, "category_id": rows.label}
        records = zip(*(column.tolist() for column in columns.values()), strict=True)
        coco = COCO()
        coco.dataset = _catalogue(rows)
        coco.dataset["annotations"] = [dict(zip(columns, row, strict=True)) for row in records]
        coco.createIndex()
        return coco

    truth = dataset(annotations, area=annotations.area, iscrowd=annotations.crowd)
    found = dataset(detections, area=detections.boxes[:, 2:].prod(axis=1), score=detections.scores)
    return COCOeval(truth, found, "bbox")


def _catalogue(rows: Boxes) -> dict[str, Any]:
    return {
        "images": [{"id": image} for image in range(len(rows.images))],
        "categories": [{"id": label, "name": str(label)} for label in range(len(rows.classes))],
    }


BACKENDS = {"hotcoco": _hotcoco, "pycocotools": _pycocotools}
