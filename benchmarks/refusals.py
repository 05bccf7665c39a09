"""How often wrong boxes are refused, and honest ones pass: python -m benchmarks.refusals

Every detector's fit and test files in the shared data are spoiled in each way. Without labels,
as in `rescore` and live calls, only the image sizes can show the fault.
"""

from contextlib import redirect_stderr
from dataclasses import replace
from io import StringIO
from pathlib import Path

import numpy as np

from benchmarks.measuring import print_markdown
from benchmarks.sets import data_file
from lightning_ctx import InputError, formats
from lightning_ctx.core.geometry import from_centres, from_corners, to_corners
from lightning_ctx.formats import contradictions, evidence
from lightning_ctx.formats.values import check_boxes

RANDOM = np.random.default_rng(0)
DRAWS, BATCH, RUN = 50, 32, 30


def pairs():
    for annotations in sorted(data_file(".").rglob("annotations.*.json.gz")):
        files = sorted(annotations.parent.glob(f"*.{annotations.name.split('.')[1]}.*"))
        for path in {path.name.split(".")[0]: path for path in files}.values():
            if path != annotations:
                with redirect_stderr(StringIO()):
                    objects, rows = formats.read_pair(annotations, path)
                yield objects, replace(rows, class_scores=None)


def frames(rows):
    return np.tile(rows.images.sizes[rows.image], 2)


def resized(rows, sizes):
    """None where few images change, as when all have one size."""
    changed = np.abs(sizes / rows.images.sizes - 1).max(axis=1) > 0.1
    spoiled = replace(rows, images=replace(rows.images, sizes=sizes))
    return spoiled if changed.mean() >= 0.1 else None


def shuffled(rows, share):
    """A share of the boxes moves to other images, at the same relative place."""
    rows = rows.take((rows.boxes[:, 2:] >= 0).all(axis=1))
    other = RANDOM.permutation(len(rows.images))[rows.image]
    moved = replace(rows, image=np.where(RANDOM.random(len(rows)) < share, other, rows.image))
    return replace(moved, boxes=rows.boxes * frames(moved) / frames(rows))


def at_input_size(rows):
    square = resized(rows, np.full_like(rows.images.sizes, 640))
    return square and replace(rows, boxes=rows.boxes / frames(rows) * 640)


WITHOUT_LABELS = {
    "pictures at half size": lambda rows: resized(rows, rows.images.sizes / 2),
    "width and height swapped": lambda rows: resized(rows, rows.images.sizes[:, ::-1]),
    "other images' sizes": lambda rows: resized(rows, RANDOM.permutation(rows.images.sizes)),
    "boxes from 0 to 1": lambda rows: replace(rows, boxes=rows.boxes / frames(rows)),
    "xywh for xyxy": lambda rows: replace(rows, boxes=from_corners(rows.boxes)),
    "xyxy for xywh": lambda rows: replace(rows, boxes=to_corners(rows.boxes)),
}
WITH_LABELS = {
    "honest": lambda rows: rows,
    "honest, but 70% of its boxes on wrong images": lambda rows: shuffled(rows, 0.7),
    "left at 640 x 640": at_input_size,
    "[y, x, h, w]": lambda rows: replace(rows, boxes=rows.boxes[:, [1, 0, 3, 2]]),
    "YOLO from the top left": lambda rows: replace(rows, boxes=from_centres(rows.boxes)),
    "ids off by one": lambda rows: replace(rows, image=(rows.image + 1) % len(rows.images)),
    "another split": lambda rows: shuffled(rows, 1),
}


def refused(check, *arguments):
    try:
        check(*arguments)
    except InputError:
        return True
    return False


def by_sizes(rows, chosen):
    return refused(check_boxes, rows.boxes[chosen], rows.image[chosen], rows.images.sizes, str)


def by_labels(objects, rows, relative):
    sure = rows.take(evidence.surest(rows.scores)[: contradictions.MOST_BOXES])
    sample = contradictions.Sample(sure, evidence.nearest_objects(sure, objects)[1], objects)
    return (
        refused(contradictions.refuse_other_readings, sample, str, relative)
        or by_sizes(rows, slice(None))
        or refused(contradictions.refuse_chance, sample, Path())
    )


def size_rates(rows, by_image):
    def rate(count):
        drawn = (RANDOM.choice(len(by_image), count, replace=False) for _ in range(DRAWS))
        return np.mean([by_sizes(rows, np.hstack([by_image[i] for i in one])) for one in drawn])

    return rate(1), rate(BATCH), by_sizes(rows, slice(None))


def label_rates(objects, rows, spoil, relative):
    run = np.arange(RUN) + RANDOM.integers(len(objects.images) - RUN)
    parts = (objects.on_images(run), rows.on_images(run)), (objects, rows)
    spoiled = [(part, spoil(own)) for part, own in parts]
    if any(own is None for _, own in spoiled):
        return None
    return [by_labels(part, own, relative) for part, own in spoiled]


def print_rates(title, header, rates):
    rows = [
        [name, len(found), *(f"{rate:.0%}" for rate in np.mean(found, axis=0))]
        for name, found in rates.items()
    ]
    print_markdown(title, ["", "files", *header], rows)


def main():
    sizes, labels = ({name: [] for name in faults} for faults in (WITHOUT_LABELS, WITH_LABELS))
    honest = []
    for objects, rows in pairs():
        ends = np.cumsum(rows.counts())[:-1]
        by_image = [part for part in np.split(np.argsort(rows.image), ends) if len(part)]
        honest += [by_sizes(rows, part) for part in by_image]
        for name, spoil in WITHOUT_LABELS.items():
            if (spoiled := spoil(rows)) is not None:
                sizes[name].append(size_rates(spoiled, by_image))
        for name, spoil in WITH_LABELS.items():
            if rates := label_rates(objects, rows, spoil, relative="YOLO" in name):
                labels[name].append(rates)
    print(f"Honest images refused, each alone: {sum(honest):,} of {len(honest):,}")
    print_rates("Refused without labels", ["one image", f"{BATCH} images", "whole file"], sizes)
    print_rates("Refused with labels", [f"{RUN} images in a row", "whole file"], labels)


if __name__ == "__main__":
    main()
