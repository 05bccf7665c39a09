"""What one might use in place of `relation`. Each learns or chooses on the `fit` files alone."""

from dataclasses import replace

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor

from benchmarks.measuring import cli, remembered
from benchmarks.sets import files
from lightning_ctx.core.geometry import iou
from lightning_ctx.core.logits import logit, sigmoid
from lightning_ctx.fit.calibrate import calibrated
from lightning_ctx.metrics.bootstrap import average_precision
from lightning_ctx.metrics.matching import match
from lightning_ctx.rescoring.card import Blend

SOFT_NMS_SIGMAS = (0.3, 0.5, 1.0, 2.0)
RECURRENT_EPOCHS = 20


def soft_nms(annotations, detections, test, seed):
    """Bodla et al. 2017, with the Gaussian decay whose width does best on `fit`."""
    sigma = max(
        SOFT_NMS_SIGMAS,
        key=lambda sigma: average_precision(annotations, _decayed(detections, sigma)),
    )
    return _decayed(test, sigma)


def _decayed(detections, sigma):
    cell = detections.image * len(detections.classes) + detections.label
    scores, waiting = detections.scores.copy(), np.arange(len(detections))
    while len(waiting):
        waiting = waiting[np.lexsort((-scores[waiting], cell[waiting]))]
        is_best = np.diff(cell[waiting], prepend=-1) != 0
        best = waiting[is_best][np.cumsum(is_best) - 1][~is_best]
        waiting = waiting[~is_best]
        overlap = iou(detections.boxes[waiting], detections.boxes[best])
        scores[waiting] *= np.exp(-(overlap**2) / sigma)
    return replace(detections, scores=scores)


def per_class_calibration(annotations, detections, test, seed):
    """Platt scaling. It keeps each class's ranking, so it cannot change AP."""
    blend = Blend.uncalibrated(np.zeros(len(detections.classes)))
    scores = sigmoid(logit(detections.scores))
    blend = calibrated(blend, annotations, replace(detections, scores=scores))
    slopes, biases = np.array([blend.slopes, blend.biases])[:, test.label]
    return replace(test, scores=sigmoid(slopes * logit(test.scores) + biases))


def boosted_trees(annotations, detections, test, seed):
    """The share of COCO's thresholds at which a box hits, from its score, class and shape."""

    def features(rows):
        x, y, w, h = (rows.boxes / np.tile(rows.images.sizes[rows.image], 2)).T
        shape = [w, h, w * h, w / np.maximum(h, 1e-6), x + w / 2, y + h / 2]
        return np.column_stack([logit(rows.scores), rows.label, *shape])

    matches = match(annotations, detections)
    counted = ~matches.ignored.all(axis=1)
    trees = HistGradientBoostingRegressor(
        learning_rate=0.05,
        max_iter=500,
        max_leaf_nodes=15,
        min_samples_leaf=50,
        categorical_features=[1],
        monotonic_cst=[1] + [0] * 7,
        early_stopping=True,
        random_state=seed,
    )
    trees.fit(features(detections)[counted], matches.hit.mean(axis=1)[counted])
    # The detector's score orders the many rows that share a leaf.
    scores = 0.9 * trees.predict(features(test)).clip(0, 1) + 0.1 * test.scores
    return replace(test, scores=scores)


def trained_recurrent(name, seed):
    """The peer's saved model at its best validation epoch, and what training it cost."""

    def train(folder):
        paths = [*files(name, "fit"), *files(name, "test")]
        keys = ("annotations", "detections", "test_annotations", "test_detections")
        data = [f"data.{key}={path}" for key, path in zip(keys, paths, strict=True)]
        settings = [f"recipe.epochs={RECURRENT_EPOCHS}", f"seed={seed}", "logger=none"]
        settings += ["report.resamples=2", f"out={folder / 'run'}"]
        run = cli("run", "experiment=recurrent", "data=files", *data, *settings)
        return {"model": str(folder / "run" / "model"), "cpu_seconds": run.cpu_seconds}

    return remembered(f"recurrent-training/{name}/{seed}", train)
