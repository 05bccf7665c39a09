"""Fusion: the rows of several sources become objects, each with a plain average and its members."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from lightning_ctx.core.detections import Array, Classes, Detections, ranks_in_runs
from lightning_ctx.core.geometry import overlaps
from lightning_ctx.core.logits import logit, sigmoid
from lightning_ctx.core.members import as_members
from lightning_ctx.linking.pairing import pair_off, with_new_numbers

FEWEST_KEPT = 150  # objects of an image: half as many again as detectors usually give


@dataclass(frozen=True)
class Source:
    """One detector, or one view of it, as it was at fitting."""

    name: str  # the path that it was given as
    classes: Classes  # with its own numbering
    weight: float = 1.0  # 0 leaves it out
    slope: float = 1.0  # sigmoid(slope * logit + bias) is a row's chance of a hit
    bias: float = 0.0
    floor: float = 0.0  # it had no weaker row, so weaker ones are left out
    signature: tuple[float, ...] = ()  # what tells its output from the other sources'


@dataclass(frozen=True)
class Fusion:
    """How a model links and averages its sources."""

    sources: tuple[Source, ...]
    best: int  # the source with the highest AP. Fused scores are on its scale
    iou: float  # the least at which a row joins an object


def link_sources(given: Sequence[Detections], fusion: Fusion) -> Detections:
    """Objects, best first, with a member's slot for each source. All share images and classes.

    The sources take turns, the heaviest first. Their rows pair off with the objects so far, and
    the rest become new objects. An object's box is its members' mean, by weighted chance of a hit.
    Its score is the weighted mean of those chances, with 0 for a source that missed it.
    """
    weights = np.array([source.weight for source in fusion.sources])
    sources = [_usable(rows, source) for rows, source in zip(given, fusion.sources, strict=True)]
    objects, places = sources[fusion.best].take(slice(0)), {}
    for slot in np.argsort(-weights, kind="stable").tolist():
        rows, source = sources[slot], fusion.sources[slot]
        chances = sigmoid(source.slope * logit(rows.scores) + source.bias)
        rows = replace(rows, scores=chances * source.weight / weights.sum())
        objects, places[slot] = _joined(objects, rows, fusion.iou)

    chosen, first_row = np.full((len(objects), len(sources)), -1), 0
    for slot, rows in enumerate(sources):
        chosen[places[slot], slot] = first_row + np.arange(len(rows))
        first_row += len(rows)
    # The weakest go: they add next to no AP, and the network's cost grows with the square.
    most = np.max([rows.counts() for rows in sources], axis=0).clip(min=FEWEST_KEPT)
    order = objects.ranking()
    kept = order[ranks_in_runs(objects.image[order]) < most[objects.image[order]]]
    objects = objects.take(kept)
    boxes = np.concatenate([rows.boxes for rows in sources])
    scores = np.concatenate([rows.scores for rows in sources])
    members = as_members(objects.boxes, chosen[kept], boxes, scores)
    return replace(objects, scores=objects.scores.clip(max=1), members=members)


def _usable(rows: Detections, source: Source) -> Detections:
    """Ranked, so that the order of a file's rows plays no part."""
    rows = replace(rows, class_scores=None)
    order = rows.ranking() if source.weight else np.empty(0, np.int64)
    return rows.take(order[rows.reaching(source.floor)[order]])


def _joined(objects: Detections, rows: Detections, least_iou: float) -> tuple[Detections, Array]:
    """The objects with these rows added in, and each row's object."""
    pairs = overlaps(rows, objects, least_iou, same_class=True)
    pairs = pair_off(pairs, rows.scores, objects.scores)
    boxes, scores = objects.boxes.copy(), objects.scores.copy()
    scores[pairs.object] += rows.scores[pairs.row]
    share = rows.scores[pairs.row] / scores[pairs.object]
    boxes[pairs.object] += share[:, None] * (rows.boxes[pairs.row] - boxes[pairs.object])
    places = with_new_numbers(pairs, pairs.object, len(rows), first_free=len(objects))
    new_objects = rows.take(places >= len(objects))
    return replace(objects, boxes=boxes, scores=scores).followed_by(new_objects), places
