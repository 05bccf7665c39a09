"""What each part of `relation` earns: python -m benchmarks.ablation [--seeds 1]

Each row is one network, trained on all of a set's `fit` images and used without the guard.
"""

import argparse
from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks.accuracy import HEADER, gain, pair, row
from benchmarks.measuring import print_markdown, remembered
from lightning_ctx.core.geometry import to_corners
from lightning_ctx.data.labelled import LabelledSet, Split
from lightning_ctx.metrics.matching import match
from lightning_ctx.rescoring.blend import Blender
from lightning_ctx.rescoring.card import Blend
from lightning_ctx.rescoring.inference import blended, predict, shifted
from lightning_ctx.training.config import compose_config
from lightning_ctx.training.trainer import train_network

VARIANTS = {
    "all of it": ["relation"],
    "no messages": ["relation", "model.network.rounds=0"],
    "no overlap summaries": ["relation", "model.network.overlaps=false"],
    "no scene summaries": ["relation", "model.network.scene=false"],
    "no company": ["relation", "model.network.company=false"],
    "no usual shapes": ["relation", "model.network.usual_shapes=false"],
    "no calibration": ["relation", "model.network.calibration=false"],
    "no context at all": ["no_context"],
    "no prior on class weights": ["relation", "model.loss.class_prior=0"],
}


def unguarded(variant, name, seed):
    def run(folder):
        model, *overrides = VARIANTS[variant]
        config = compose_config(model, ["data=files", f"seed={seed}", *overrides])
        network = train_network(config, Split.whole(LabelledSet.of(*pair(name, "fit"))), variant)
        test = pair(name, "test")[1]
        prediction = predict(network, test, class_scores=False)
        blend = Blend.uncalibrated(np.ones(len(test.classes)))
        boxes = blended(test, prediction, Blender(blend, move=True))
        return {
            "scores": gain(name, blended(test, prediction, Blender(blend))),
            "boxes": gain(name, boxes),
            "boxes alone": gain(name, replace(boxes, scores=test.scores)),
        }

    return remembered(f"ablation/{variant}/{name}/{seed}", run)


def constant_shift(name, seed):
    """Each side moves by its class's median error over the hits of `fit`, in box sizes."""
    (annotations, detections), test = pair(name, "fit"), pair(name, "test")[1]
    found = match(annotations, detections).object[:, 0]
    hits, objects = detections.take(found >= 0), annotations.take(found[found >= 0])
    errors = (to_corners(objects.boxes) - to_corners(hits.boxes)) / np.tile(hits.boxes[:, 2:], 2)
    medians = np.zeros((len(test.classes), 4))
    for label in np.unique(hits.label):
        medians[label] = np.median(errors[hits.label == label], axis=0)
    boxes = shifted(test.boxes, medians[test.label] * np.tile(test.boxes[:, 2:], 2))
    return {"boxes alone": gain(name, replace(test, boxes=boxes))}


def main(seeds=1):
    rows = []
    for variant in VARIANTS:
        scores, boxes = (
            row(variant, partial(unguarded, variant), key, seeds, deviation=False)
            for key in ("scores", "boxes")
        )
        rows.append([*scores, boxes[-1]])
    print_markdown(f"Change in test AP, {seeds} seed(s)", [*HEADER, "mean with boxes"], rows)

    movers = {
        "`relation`": partial(unguarded, "all of it"),
        "`no_context`": partial(unguarded, "no context at all"),
        "a constant shift for each class": constant_shift,
    }
    rows = [row(title, how, "boxes alone", seeds, deviation=False) for title, how in movers.items()]
    print_markdown("Moved boxes with the detector's scores", HEADER, rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=1)
    main(**vars(parser.parse_args()))
