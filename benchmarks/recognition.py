"""How often `fuse` tells sources in a wrong order by their scores alone, with no names to go by.

python -m benchmarks.recognition [--halves]

Signatures come from `fit`, and `test` is given. `--halves` uses the two halves of `fit` instead.
The change in AP is that of the tuned plain average.
"""

import argparse
from dataclasses import replace
from itertools import permutations

import numpy as np

from benchmarks.measuring import print_markdown
from benchmarks.sets import data_file
from lightning_ctx import InputError
from lightning_ctx.formats import read_annotations, read_detections
from lightning_ctx.linking.recognition import ENOUGH_IMAGES, POOLED_IMAGES, Recogniser, signature
from lightning_ctx.linking.sources import Fusion, Source, link_sources
from lightning_ctx.linking.tuning import best_average
from lightning_ctx.metrics.bootstrap import average_precision

SETS = (
    ("coco", ("yolov8n", "yolov8n-flip", "yolov8n-small")),
    ("coco", ("detr", "yolov8n")),
    ("voc2007", ("ncnn", "darknet")),
    ("voc2007", ("ncnn", "darknet", "caffe")),
    ("field/thermal", ("mbnet", "mlpd", "msds-rcnn")),
    ("field/chest-xray", ("run2", "run1", "run7")),
    ("field/camera-traps", ("yolov8s-b", "yolov8s-d")),
    ("field/faces", ("yolov7-face", "yolov5-face")),
    ("video/kitti-car", ("yolov3", "rrc")),
)
CUT, FEW_IMAGES = 0.25, 30
HEADER = [
    "sources",
    "right orders refused",
    "wrong orders refused",
    "the others' worst change in AP",
    "refused live",
    "within images",
]


def read(folder, names, split):
    annotations = read_annotations(data_file(f"{folder}/annotations.{split}.json.gz"))
    paths = [min(data_file(folder).glob(f"{name}.{split}.*")) for name in names]
    sources = [read_detections(path, annotations) for path in paths]
    return annotations, [replace(rows, class_scores=None) for rows in sources]


def on_images(sources, images):
    return [rows.on_images(images) for rows in sources]


def images_until_refused(fusion, calls):
    recogniser, images = Recogniser(fusion), 0
    for sources in calls:
        images += len(sources[0].images)
        try:
            recogniser.check(sources)
        except InputError:
            return images
    return None


def honest_changes(annotations, sources):
    """The whole set; each source cut, halved or empty; each class, camera and run of images."""
    yield sources
    for slot, rows in enumerate(sources):
        masks = rows.reaching(CUT), rows.image % 2 == 0, rows.label % 2 == 0, rows.image < 0
        for kept in masks:
            yield [*sources[:slot], rows.take(kept), *sources[slot + 1 :]]
    groups = annotations.images.groups
    for group in np.flatnonzero(np.bincount(groups) > 1):
        yield on_images(sources, np.flatnonzero(groups == group))
    for label in np.unique(annotations.label):
        yield on_images(sources, np.unique(annotations.image[annotations.label == label]))
    for start in range(0, len(groups), ENOUGH_IMAGES):
        yield on_images(sources, np.arange(len(groups))[start : start + ENOUGH_IMAGES])


def described(names, sources):
    pairs = zip(names, sources, strict=True)
    found = (Source(name, rows.classes, signature=signature(rows)) for name, rows in pairs)
    return Fusion(tuple(found), best=0, iou=0.5)


def measured(names, fusion, fitted, annotations, given):
    few = described(names, on_images(fitted, np.arange(FEW_IMAGES)))
    first = np.arange(len(annotations.images))[:POOLED_IMAGES]
    start = on_images(given, first)
    frames = [on_images(start, image[None]) for image in first]
    honest = [frames, *([sources] for sources in honest_changes(annotations, given))]
    refused = [images_until_refused(each, calls) for each in (fusion, few) for calls in honest]

    orders = list(permutations(range(len(names))))[1:]

    def caught(calls):
        reordered = ([[call[slot] for slot in order] for call in calls] for order in orders)
        return [images for each in reordered if (images := images_until_refused(fusion, each))]

    def ap(order):
        return average_precision(annotations, link_sources([given[s] for s in order], fusion))

    live = caught(frames)
    missed = [one for one in orders if not images_until_refused(fusion, [[given[s] for s in one]])]
    changes = [100 * (ap(order) - ap(sorted(order))) for order in missed]
    return [
        ", ".join(names),
        f"{sum(images is not None for images in refused)} of {len(refused)}",
        f"{len(orders) - len(missed)} of {len(orders)}",
        f"{min(changes):+.2f}" if changes else "",
        f"{len(live)} of {len(orders)}",
        max(live, default=""),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--halves", action="store_true")
    halves, rows = parser.parse_args().halves, []
    for folder, names in SETS:
        known, fitted = read(folder, names, "fit")
        if halves:
            early = known.images.groups <= np.median(known.images.groups)
            known, annotations = (known.on_images(np.flatnonzero(half)) for half in (early, ~early))
            fitted, given = (on_images(fitted, np.flatnonzero(half)) for half in (early, ~early))
        else:
            annotations, given = read(folder, names, "test")
        rows.append(measured(names, best_average(known, fitted, names), fitted, annotations, given))
    print_markdown("Sources in a wrong order, told by their scores", HEADER, rows)


if __name__ == "__main__":
    main()
