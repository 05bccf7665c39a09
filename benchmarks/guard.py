"""`fit` at users' thresholds and on awkward input: python -m benchmarks.guard

Each model is fitted on a set's `fit` files with the default settings, and measured on its `test`.
"""

from dataclasses import replace

import numpy as np

from benchmarks.accuracy import fit, gain, gains, pair
from benchmarks.measuring import print_markdown, remembered
from benchmarks.sets import FIELD_SETS, OTHER_SETS, SETS
from lightning_ctx.core.detections import Images
from lightning_ctx.core.logits import logit
from lightning_ctx.fit.options import Target
from lightning_ctx.fit.thresholds import class_thresholds
from lightning_ctx.metrics.bootstrap import each_once
from lightning_ctx.metrics.thresholds import USUAL_THRESHOLD, Outcomes

THRESHOLDS = (0.1, 0.25, 0.5, 0.7, 0.9)
RECALL = Target("recall", 0.8)
ENOUGH_OBJECTS = 1000  # to judge a recall by
COPIED_IMAGES, COPIES, JITTER = 300, 8, 0.01
NCNN, KITTI = SETS[0], SETS[4]


def at_thresholds(truth, before, after):
    """For each threshold, the rows kept as a share of those before, and the change in F1."""
    old, new = Outcomes.of(truth, before), Outcomes.of(truth, after)
    return [
        (
            (after.scores >= t).sum() / max((before.scores >= t).sum(), 1),
            100 * (new.pooled(t)["F1"] - old.pooled(t)["F1"]),
        )
        for t in THRESHOLDS
    ]


def alarms_at_equal_recall(truth, detector, rows, chosen_on=None):
    """With `chosen_on`, each class has a threshold that was chosen there, and all move together."""
    once = each_once(truth.images)
    if chosen_on is not None:
        before, after = chosen_on
        target = Target("recall", before.pooled(USUAL_THRESHOLD)["recall"])
        margins = logit(rows.scores) - logit(class_thresholds(after, target))[rows.label]
        rows = replace(rows, scores=margins)
    hits = detector.tally(USUAL_THRESHOLD, once).hits.sum(axis=1)
    return float(Outcomes.of(truth, rows).false_alarms_to_find(hits, once)[0])


def measured(name, seed):
    def run(folder):
        fitted, model = fit(*pair(name, "fit"), seed)
        truth, rows = pair(name, "test")
        rescored, moved = model.rescore(rows), model.rescore(rows, refine_boxes=True)
        cut = rows.take(rows.scores >= USUAL_THRESHOLD)
        before, after = Outcomes.of(truth, rows), Outcomes.of(truth, rescored)
        fit_before = Outcomes.of(fitted.annotations, fitted.detections)
        fit_after = Outcomes.of(fitted.annotations, fitted.held_out)
        reachable = all(side.pooled(0)["recall"] >= RECALL.value for side in (fit_after, after))
        return gains(name, model) | {
            "images": len(fitted.annotations.images),
            "claimed": 100 * fitted.verdict.scores.gain.change if fitted.card.blend else 0.0,
            "rescores": fitted.card.blend is not None,
            "drop-in": at_thresholds(truth, rows, rescored),
            "drop-in, boxes": at_thresholds(truth, rows, moved),
            "drop-in, cut": at_thresholds(truth, cut, model.rescore(cut)),
            "alarms": [
                alarms_at_equal_recall(truth, before, rows),
                alarms_at_equal_recall(truth, before, rows, (fit_before, fit_before)),
                alarms_at_equal_recall(truth, before, rescored),
                alarms_at_equal_recall(truth, before, rescored, (fit_before, fit_after)),
            ],
            "F1": [
                100 * before.pooled(USUAL_THRESHOLD)["F1"],
                100 * after.pooled(USUAL_THRESHOLD)["F1"],
                100 * before.pooled(np.array(fitted.card.thresholds))["F1"],
                100 * after.pooled(np.array(fitted.card.thresholds_for()))["F1"],
            ],
            "recall": after.pooled(class_thresholds(fit_after, RECALL))["recall"],
            "recall counts": bool(reachable and (~truth.crowd).sum() >= ENOUGH_OBJECTS),
        }

    return remembered(f"guard/{name}/{seed}", run)


def near_copies(annotations, detections, seed):
    """Copies of the first images, with no name to tell them by, and every box a little off."""
    random, parts = np.random.default_rng(seed), []
    images = Images.numbered(np.tile(annotations.images.sizes[:COPIED_IMAGES], (COPIES, 1)))
    for part in (annotations, detections):
        part = part.on_images(np.arange(COPIED_IMAGES))
        copy, row = np.divmod(np.arange(COPIES * len(part)), len(part))
        part = part.take(row)
        noise = random.normal(0, JITTER, part.boxes.shape) * np.tile(part.boxes[:, 2:], 2)
        image = part.image + COPIED_IMAGES * copy
        parts.append(replace(part, images=images, image=image, boxes=part.boxes + noise))
    return parts


def without_groups(annotations, detections, seed):
    images = replace(annotations.images, groups=np.arange(len(annotations.images)))
    return replace(annotations, images=images), replace(detections, images=images)


def cut_rows(annotations, detections, seed):
    return annotations, detections.take(detections.scores >= USUAL_THRESHOLD)


def awkward(title, name, change, seed=0):
    """What `fit` claims for a changed `fit` set, and what the unchanged `test` shows."""

    def run(folder):
        fitted, model = fit(*change(*pair(name, "fit"), seed), seed)
        verdict, found = fitted.verdict, gains(name, model)
        cells = [f"{verdict.groups:,}"]
        for choice, key in ((verdict.scores, "scores whole"), (verdict.boxes, "boxes whole")):
            claim = f"{100 * choice.gain.change:+.2f}" if choice.blend else "none"
            cells += [claim, f"{found[key]:+.2f}"]
        return [*cells, "yes" if verdict.found_by_layout and any(verdict.blends()) else ""]

    return [title, *remembered(f"guard-{change.__name__}/{name}/{seed}", run)]


def resized(name, factors):
    def run(folder):
        model, rows = fit(*pair(name, "fit"), seed=0)[1], pair(name, "test")[1]
        found = []
        for factor in factors:
            images = replace(rows.images, sizes=rows.images.sizes * factor)
            given = replace(rows, images=images, boxes=rows.boxes * factor)
            for move in (False, True):
                after = model.rescore(given, move)
                found.append(
                    gain(name, replace(after, images=rows.images, boxes=after.boxes / factor))
                )
        return found

    return [name, *(f"{value:+.2f}" for value in remembered(f"guard-resized/{name}", run))]


def print_drop_in():
    for key, title in (
        ("drop-in", "Rows kept as a share of the detector's, and the change in F1"),
        ("drop-in, boxes", "The same with --refine-boxes"),
        ("drop-in, cut", "The same on input cut at 0.25"),
    ):
        rows = [
            [name, *(f"{share:.2f}, {change:+.1f}" for share, change in measured(name, 0)[key])]
            for name in SETS
        ]
        print_markdown(title, ["threshold", *map(str, THRESHOLDS)], rows)


def print_operating_points():
    rows = []
    for name in (*SETS, *FIELD_SETS, *OTHER_SETS):
        run = measured(name, 0)
        rows.append(
            [
                name if run["rescores"] else f"{name} (scores kept)",
                *(f"{value:.3f}" for value in run["alarms"]),
                *(f"{value:.1f}" for value in run["F1"]),
                f"{run['recall']:.3f}" if run["recall counts"] else "",
            ]
        )
    header = ["", "alarms: detector", "class thresholds", "rescored", "both"]
    header += ["F1: detector", "rescored", "class thresholds", "both", "recall for 0.8"]
    print_markdown("False alarms an image at the detector's recall at 0.25, and F1", header, rows)


def print_awkward_input():
    rows = [
        awkward(f"{COPIES} near copies of {COPIED_IMAGES} images", NCNN, near_copies),
        awkward("KITTI without `video_id`", KITTI, without_groups),
        awkward("fitted on rows cut at 0.25", NCNN, cut_rows),
    ]
    header = ["", "groups", "claimed", "on test", "claimed with boxes", "on test", "cannot tell"]
    print_markdown("Change in AP, fitted on awkward input", header, rows)
    header = ["", "4 times", "with boxes", "a tenth", "with boxes"]
    rows = [resized(name, (4, 0.1)) for name in (NCNN, KITTI)]
    print_markdown("Change in AP on images of another size", header, rows)


def main():
    print_drop_in()
    print_operating_points()
    print_awkward_input()


if __name__ == "__main__":
    main()
