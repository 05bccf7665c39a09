"""What the benchmarks of fusion and of video share: their files, AP, jobs and options."""

import argparse
import hashlib
import io
from contextlib import redirect_stdout, suppress
from functools import cache
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout

from benchmarks.measuring import WORK, remembered, spread
from benchmarks.sets import data_file
from lightning_ctx import formats
from lightning_ctx.core.geometry import to_corners
from lightning_ctx.metrics.coco import BACKENDS
from lightning_ctx.metrics.matching import MAX_PER_IMAGE_AND_CLASS

REFERENCE = "pycocotools"


@cache
def read(folder, detectors, split):
    """A set's annotations, and each detector's rows on them."""
    annotations = formats.read_annotations(data_file(f"{folder}/annotations.{split}.json.gz"))
    archives = [name for name in detectors if folder == "coco" and name != "detr"]
    form = {name: "npz" if name in archives else "json.gz" for name in detectors}
    paths = [data_file(f"{folder}/{name}.{split}.{form[name]}") for name in detectors]
    return annotations, [formats.read_detections(path, annotations) for path in paths]


def ap(annotations, detections, backend="hotcoco"):
    """COCO's AP in points. Leaving out the other eleven figures makes pycocotools much faster."""
    if not len(detections):
        return 0.0
    with redirect_stdout(io.StringIO()):
        evaluator = BACKENDS[backend](annotations, detections)
        evaluator.params.maxDets = [MAX_PER_IMAGE_AND_CLASS]
        if backend == REFERENCE:
            evaluator.params.areaRng = evaluator.params.areaRng[:1]
        evaluator.evaluate()
        evaluator.accumulate()
    precision = np.asarray(evaluator.eval["precision"])[..., 0, 0]
    return 100 * float(precision[precision >= 0].mean())


def by_image(rows):
    """For each image, the positions of its rows."""
    return np.split(np.argsort(rows.image, kind="stable"), np.cumsum(rows.counts())[:-1])


def live_arrays(rows):
    """An N x 6 array for each image, as `Rescorer` takes them."""
    numbers = np.array(formats.live_numbers(rows.classes))[rows.label]
    table = np.column_stack([to_corners(rows.boxes), rows.scores, numbers]).astype(np.float32)
    return [table[its] for its in by_image(rows)]


def save_fitted(folder, fitted):
    from lightning_ctx.rescoring.saved_model import save_model

    save_model(folder / "model", fitted.card, fitted.network)
    return str(folder / "model")


def fit_config(model, seed, *overrides):
    from lightning_ctx.training.config import compose_config

    return compose_config("relation", [f"model={model}", "data=files", f"seed={seed}", *overrides])


def remembered_peer(file, versions, name, work):
    """As `remembered`, but a peer's result hangs only on its own file and libraries."""
    digest = hashlib.sha256(Path(file).read_bytes() + versions.encode()).hexdigest()[:12]
    return remembered(WORK.resolve() / f"peers-{digest}" / name, work)


def share_out(jobs):
    """Run each (function, set, seed) that no other process has taken, then wait for those."""
    for timeout in (0, -1):
        for function, name, seed in jobs:
            lock = WORK / "locks" / f"{function.__module__}.{function.__name__}" / f"{name}.{seed}"
            with suppress(Timeout), FileLock(lock, timeout=timeout):
                function(name, seed)


def row(title, values, form="+.2f"):
    """`values` is (seeds, sets). Each set's mean and deviation over seeds, then the sets' mean."""
    values = np.atleast_2d(values)
    return [title, *(spread(column, form) for column in (*values.T, values.mean(axis=1)))]


def figures(function, key, sets, seeds=1):
    """(seeds, sets)"""
    return np.array([[function(name, seed)[key] for name in sets] for seed in range(seeds)])


def options(description, sets, parts):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--sets", nargs="+", choices=sets, default=list(sets))
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    return vars(parser.parse_args())
