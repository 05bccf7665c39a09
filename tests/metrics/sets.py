"""Small sets for tests: written out by hand, or drawn at random with every awkward case in."""

import io
import json
from contextlib import redirect_stdout
from dataclasses import replace

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from lightning_ctx.core.detections import Annotations, Classes, Detections, Images
from lightning_ctx.metrics.matching import match

ANIMALS_AND_CAR = Classes((1, 2, 3), ("cat", "dog", "car"), ("animal", "animal", "vehicle"))


def copied(rows, counts):
    """A resample written out: each image as many times as it was drawn."""
    drawn = np.repeat(np.arange(len(counts)), counts)
    members = [np.flatnonzero(rows.image == image) for image in drawn]
    image = np.repeat(np.arange(len(drawn)), [len(member) for member in members])
    images = Images.numbered(rows.images.sizes[drawn])
    return replace(rows.take(np.concatenate(members)), images=images, image=image)


def grouped(truth, groups):
    return replace(truth, images=replace(truth.images, groups=np.asarray(groups)))


def by_hand(objects, detections, classes=ANIMALS_AND_CAR):
    """Objects are (image, class name, box) and perhaps "crowd"; detections end in their score."""
    count = 1 + max(row[0] for row in [*objects, *detections])
    images = Images.numbered(np.full((count, 2), 1000))

    def columns(rows):
        image = np.array([row[0] for row in rows], np.int64)
        label = np.array([classes.names.index(row[1]) for row in rows], np.int64)
        boxes = np.array([row[2] for row in rows], np.float64).reshape(-1, 4)
        return images, classes, image, label, boxes

    area = np.array([row[2][2] * row[2][3] for row in objects], np.float64)
    crowd = np.array(["crowd" in row for row in objects], bool)
    scores = np.array([row[3] for row in detections], np.float64)
    return Annotations(*columns(objects), area, crowd), Detections(*columns(detections), scores)


def a_shelf(objects=300):
    """One image, full of one class and detected perfectly."""
    boxes = [(20 * (place % 20), 20 * (place // 20), 10, 10) for place in range(objects)]
    return by_hand([(0, "cat", box) for box in boxes], [(0, "cat", box, 0.9) for box in boxes])


def at_random(seed, images=12, names=("a", "b", "c", "d"), per_image=4, ties=True):
    """On a coarse grid, so that IoUs tie and meet thresholds. The last class has no object."""
    random = np.random.default_rng(seed)
    families = tuple(f"family {label // 2}" for label in range(len(names)))
    classes = Classes(tuple(range(1, len(names) + 1)), tuple(names), families)
    pictures = Images.numbered(np.full((images, 2), 240))
    count = images * per_image
    boxes = 8.0 * np.hstack(
        [random.integers(2, 12, (count, 2)), random.integers(2, 16, (count, 2))]
    )
    image, label = random.integers(images, size=count), random.integers(len(names) - 1, size=count)
    crowd = random.random(count) < 0.1
    truth = Annotations(pictures, classes, image, label, boxes, boxes[:, 2] * boxes[:, 3], crowd)

    source = random.integers(count, size=3 * count)
    moved = boxes[source] + 8.0 * random.choice([-1, 0, 0, 0, 1], (len(source), 4))
    confused = random.random(len(source)) < 0.25
    labels = np.where(confused, random.integers(len(names), size=len(source)), label[source])
    scores = random.random(len(source))
    scores = scores.round(1) if ties else scores
    return truth, Detections(pictures, classes, image[source], labels, moved, scores)


def favour_first_of_each_cell(detections):
    """A stand-in for a model: a box loses score for each better box of its class on its image."""
    cell = detections.image * len(detections.classes) + detections.label
    order = np.lexsort((-detections.scores, cell))
    rank = np.empty(len(cell))
    rank[order] = np.arange(len(cell)) - np.searchsorted(cell[order], cell[order])
    return replace(detections, scores=detections.scores / (1 + rank))


def improved(truth, detections):
    """A stand-in for a good model: hits gain score."""
    return replace(detections, scores=(detections.scores + match(truth, detections).iou) / 2)


def as_coco(truth, detections):
    """The annotations file and the results list, with ids from 1."""

    def record(rows, row):
        ids = {"image_id": int(rows.image[row]) + 1, "category_id": int(rows.label[row]) + 1}
        return ids | {"bbox": rows.boxes[row].tolist()}

    classes = zip(truth.classes.names, truth.classes.supercategories, strict=True)
    dataset = {
        "info": {},
        "images": [
            {"id": index + 1, "file_name": f"{index + 1}.png", "width": width, "height": height}
            for index, (width, height) in enumerate(truth.images.sizes.astype(int).tolist())
        ],
        "categories": [
            {"id": label + 1, "name": name, "supercategory": family}
            for label, (name, family) in enumerate(classes)
        ],
        "annotations": [
            record(truth, row)
            | {"id": row + 1, "area": truth.area[row], "iscrowd": int(truth.crowd[row])}
            for row in range(len(truth))
        ],
    }
    rows = range(len(detections))
    return dataset, [record(detections, row) | {"score": detections.scores[row]} for row in rows]


def write_files(folder, truth, before, after):
    """The arguments that give a command these as COCO files."""
    contents = dict(zip(("annotations", "baseline"), as_coco(truth, before), strict=True))
    contents["detections"] = as_coco(truth, after)[1]
    for name, content in contents.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    return [part for name in contents for part in (f"--{name}", str(folder / f"{name}.json"))]


def run_pycocotools(truth, detections, **params):
    """Its usual script, sharing no code with the package."""
    coco = COCO()
    coco.dataset, results = as_coco(truth, detections)
    with redirect_stdout(io.StringIO()):
        coco.createIndex()
        evaluator = COCOeval(coco, coco.loadRes(results), "bbox")
        vars(evaluator.params).update(params)
        evaluator.evaluate()
        evaluator.accumulate()
        evaluator.summarize()
    return evaluator
