"""A run's results as W&B tables, charts and images."""

from typing import Any

import numpy as np
import wandb
from PIL import Image

from lightning_ctx.core.detections import Array, Boxes
from lightning_ctx.core.geometry import to_corners
from lightning_ctx.core.run_files import BASELINE, RESCORED
from lightning_ctx.metrics.error_types import CURVES, KINDS
from lightning_ctx.metrics.ranking import RECALLS
from lightning_ctx.metrics.summary import class_records, or_none
from lightning_ctx.report.analysis import Analysis
from lightning_ctx.report.cards import shown_rows
from lightning_ctx.report.cases import Side
from lightning_ctx.report.pictures import load_thumbnails
from lightning_ctx.synthetic.drawing import picture
from lightning_ctx.synthetic.scenes import scene_of

IMAGES_PER_GALLERY = 3
CANVAS_SIDE = 512


def result_media(analysis: Analysis, drawn: bool) -> dict[str, Any]:
    """`drawn` says that the images are synthetic scenes, whose pictures can be drawn."""
    return {
        "results/per_class": _class_table(analysis),
        "results/pr_curves": _curves(analysis),
        "results/images": _overlays(analysis, drawn),
    }


def error_shares(analysis: Analysis) -> dict[str, float | None]:
    return {
        f"errors{suffix}/{kind}": or_none(share)
        for suffix, side in _sides(analysis).items()
        for kind, share in zip(KINDS, side.errors.shares(), strict=True)
    }


def _sides(analysis: Analysis) -> dict[str, Side]:
    """By the suffix that their names carry."""
    return {RESCORED.suffix: analysis.after} | (
        {BASELINE.suffix: analysis.before} if analysis.before else {}
    )


def _class_table(analysis: Analysis) -> wandb.Table:
    columns: dict[str, list[Any]] = {}
    for suffix, side in _sides(analysis).items():
        for record in class_records(analysis.annotations, side.evaluation):
            for name, value in record.items():
                if not suffix or name in side.evaluation.per_class:
                    columns.setdefault(name + suffix, []).append(value)
    return wandb.Table(list(columns), [list(row) for row in zip(*columns.values(), strict=True)])


def _curves(analysis: Analysis) -> wandb.Table:
    """A column for each curve, so that a panel can overlay one curve of many runs."""
    sides = _sides(analysis)
    names = ["recall", *(curve + suffix for suffix in sides for curve in CURVES)]
    values = np.vstack([RECALLS, *(side.errors.curves for side in sides.values())])
    return wandb.Table([*names], values.T.tolist())


def _overlays(analysis: Analysis, drawn: bool) -> list[wandb.Image]:
    """The galleries' first images, or without any cases the set's first."""
    truth = analysis.annotations
    captions = {
        case.image: f"{name}: {truth.classes.names[case.label]}"
        for name, gallery in analysis.galleries.items()
        for case in gallery.cases[:IMAGES_PER_GALLERY]
    } or {
        image: f"image {name}" for image, name in enumerate(truth.images.ids[:IMAGES_PER_GALLERY])
    }
    pictures = load_thumbnails(analysis.pictures, captions)
    overlays = []
    for image, caption in captions.items():
        size = truth.images.sizes[image]
        layers = {"truth": _layer(truth.take((truth.image == image) & ~truth.crowd), size)}
        for name, side in analysis.sides.items():
            rows = side.detections.take(np.array(shown_rows(side, image), np.int64))
            layers[name] = _layer(rows, size, rows.scores)
        # W&B wants the images of one list in one size, so each lies in the corner of a square.
        canvas = Image.new("RGB", (CANVAS_SIDE, CANVAS_SIDE), "white")
        if drawn:
            pictures[image] = picture(scene_of(truth, image))
        if image in pictures:
            width, height = np.ceil(size * CANVAS_SIDE / size.max()).astype(int).tolist()
            canvas.paste(pictures[image].resize((width, height)))
        overlays.append(wandb.Image(canvas, caption=caption, boxes=layers, file_type="jpg"))
    return overlays


def _layer(rows: Boxes, size: Array, scores: Array | None = None) -> dict[str, Any]:
    corners = to_corners(rows.boxes) / size.max()
    boxes = []
    for index, label in enumerate(rows.label.tolist()):
        position = dict(zip(("minX", "minY", "maxX", "maxY"), corners[index].tolist(), strict=True))
        box = {"position": position, "class_id": label, "box_caption": rows.classes.names[label]}
        if scores is not None:
            box["box_caption"] += f" {scores[index]:.2f}"
            box["scores"] = {"score": float(scores[index])}
        boxes.append(box)
    return {"box_data": boxes, "class_labels": dict(enumerate(rows.classes.names))}
