"""Find near copies among labelled images from the layout of their objects.

Two layouts are compared by a likelihood ratio: how much likelier their boxes are to agree so well
if the images are related than by chance. A usual box, such as a centred one, counts for little, and
a layout that every image of a fixed camera shares counts for nothing.
"""

from dataclasses import dataclass, replace

import numpy as np

from lightning_ctx.core.detections import Annotations, Array, Images, ranks_in_runs
from lightning_ctx.core.geometry import to_corners

BOXES_COMPARED = 8  # of an image, the largest
CANDIDATES = 6  # images that each one is compared with, which keeps the time linear
PAIRS_AT_ONCE = 4096
# Lengths are in box sizes. A grid has cells this wide, in position and in log size.
SEARCH_GRIDS = (0.1, 0.1, 0.2, 0.2, 0.4, 0.4, 0.8, 0.8)
COUNTING_GRIDS = 4
FIXED_CELL, FIXED_SHARE = 0.4, 0.15  # a box in such a share of the images belongs to their setting
CHANCE_CELL = 0.8
CHANCE_SPREAD = 0.55  # the range of one side among the unrelated boxes of such a cell
SIDE_ERRORS = (0.01, 0.03, 0.1)  # typical of a copy, of the next frame, and of a later one
EDGE_MARGIN = 0.01  # of the image: a side this near its edge was clipped, and agrees for nothing
LOST_SHARE = 0.15  # of the boxes of an image, which a related one lacks
MARGIN = 4.0  # of a log ratio over what chance reaches
# Where this share of the images has a likely relative, weaker evidence is mostly right too.
COMMON_SHARE, FEW_IMAGES = 0.15, 40
MOST_COPIES = 10  # a larger group is a video or a camera, and two of those stay apart


@dataclass(frozen=True)
class Layouts:
    """The largest boxes of each image, in shares of its size. Padding has the label -1."""

    corners: Array  # (I, K, 4)
    labels: Array  # (I, K)

    @classmethod
    def of(cls, annotations: Annotations) -> Layouts:
        objects = annotations.take(annotations.boxes[:, 2:].min(axis=1) > 0)
        objects = objects.take(np.lexsort((-objects.boxes[:, 2:].prod(axis=1), objects.image)))
        # One box with two labels is one piece of evidence.
        places = np.column_stack([objects.image, objects.boxes])
        objects = objects.take(np.count_nonzero(np.diff(places, axis=0, prepend=-1), axis=1) > 0)
        rank = ranks_in_runs(objects.image)
        objects, rank = objects.take(rank < BOXES_COMPARED), rank[rank < BOXES_COMPARED]
        sizes = np.tile(objects.images.sizes[objects.image], 2)
        labels = np.full((len(objects.images), BOXES_COMPARED), -1)
        corners = np.tile([0.0, 0.0, 1.0, 1.0], (*labels.shape, 1))
        labels[objects.image, rank] = objects.label
        corners[objects.image, rank] = to_corners(objects.boxes) / sizes
        return cls(corners, labels)

    def with_mirrors(self) -> Layouts:
        """Twice as many: these, then their mirror images."""
        left, top, right, bottom = np.moveaxis(self.corners, -1, 0)
        mirrored = np.stack([1 - right, top, 1 - left, bottom], axis=-1)
        return Layouts(np.vstack([self.corners, mirrored]), np.vstack([self.labels, self.labels]))

    def cells(self, width: float, random: np.random.Generator) -> Array:
        """One number for each real box, equal within a cell of a randomly shifted grid."""
        corners, labels = self.corners[self.labels >= 0], self.labels[self.labels >= 0]
        size_steps = np.log(corners[:, 2:] - corners[:, :2]) / width
        size_cell = np.floor(size_steps + (shift := random.random(2)))
        cell_size = width * np.exp((size_cell - shift + 0.5) * width)
        place_cell = np.floor((corners[:, :2] + corners[:, 2:]) / 2 / cell_size + random.random(2))
        columns = np.column_stack([labels, size_cell, place_cell]).astype(np.int64)
        return columns @ random.integers(2**62, size=columns.shape[1])  # a hash: it may wrap


def group_near_copies(annotations: Annotations) -> tuple[Images, bool]:
    """The images with related groups merged, and whether so many are related as in a video."""
    images = annotations.images
    groups, count = np.unique(images.groups, return_inverse=True)[1], len(images)
    first, second, evidence = _compare(Layouts.of(annotations))
    sizes = np.bincount(groups)[groups]
    is_new = groups[first] != groups[second]
    is_new &= np.minimum(sizes[first], sizes[second]) <= MOST_COPIES

    # By chance, one of n images reaches a ratio of n, and one of their pairs a ratio of n squared.
    chance = np.log(max(count, 1))
    likely = is_new & (evidence > chance + MARGIN)
    common = len(np.union1d(first[likely], second[likely])) > COMMON_SHARE * max(count, FEW_IMAGES)
    linked = is_new & (evidence > (chance if common else 2 * chance + 2 * MARGIN))
    if not linked.any():
        return images, False
    merged = _components(count, groups[first[linked]], groups[second[linked]])[groups]
    return replace(images, groups=merged), common


def _compare(layouts: Layouts) -> tuple[Array, Array, Array]:
    """Pairs of images that may be related, mirrored or not, with their log likelihood ratios."""
    random, count = np.random.default_rng(0), len(layouts.labels)
    fixed = _alike(layouts, FIXED_CELL, random) > max(FIXED_SHARE * count, 2 * MOST_COPIES)
    layouts = replace(layouts, labels=np.where(fixed, -1, layouts.labels))
    chance, both = _alike(layouts, CHANCE_CELL, random) / max(count, 1), layouts.with_mirrors()
    first, second = _candidates(both, count, random)
    parts = np.array_split(np.arange(len(first)), len(first) // PAIRS_AT_ONCE + 1)
    evidence = [_evidence(both, chance, first[part], second[part]) for part in parts]
    return first, second % max(count, 1), np.concatenate(evidence)


def _candidates(layouts: Layouts, count: int, random: np.random.Generator) -> tuple[Array, Array]:
    """For each image, the layouts whose boxes most often come next to its own in a cell."""
    owner, found = np.nonzero(layouts.labels >= 0)[0], []
    for width in SEARCH_GRIDS:
        cells = layouts.cells(width, random)
        # One order of the layouts in all cells, so that the same two meet over each of their boxes.
        order = np.lexsort((random.permutation(2 * count)[owner], cells))
        together = np.diff(cells[order]) == 0
        one, other = owner[order[:-1]][together], owner[order[1:]][together]
        found += [one * 2 * count + other, other * 2 * count + one]
    pairs, meetings = np.unique(np.concatenate(found), return_counts=True)
    first, second = np.divmod(pairs[np.argsort(-meetings, kind="stable")], 2 * count)
    wanted = np.flatnonzero((first < count) & (first != second % count))
    wanted = wanted[np.argsort(first[wanted], kind="stable")]
    wanted = wanted[ranks_in_runs(first[wanted]) < CANDIDATES]
    return first[wanted], second[wanted]


def _alike(layouts: Layouts, width: float, random: np.random.Generator) -> Array:
    """(I, K) how many boxes share a cell with each one."""
    counts = []
    for _ in range(COUNTING_GRIDS):  # a cell's wall may part a box from its like
        cells = layouts.cells(width, random)
        _, cell, sizes = np.unique(cells, return_inverse=True, return_counts=True)
        counts.append(sizes[cell])
    alike = np.ones(layouts.labels.shape)
    alike[layouts.labels >= 0] = np.max(counts, axis=0)
    return alike


def _evidence(layouts: Layouts, chance: Array, first: Array, second: Array) -> Array:
    """(P,) the log likelihood ratio of each pair, with Laplace errors on the sides of boxes.

    `chance` (I, K) is how many boxes like each one an image has, on average.
    """
    our_labels, their_labels = layouts.labels[first], layouts.labels[second]
    real = our_labels >= 0
    same_class = (our_labels[..., None] == their_labels[:, None]) & real[..., None]
    pair, box, other = np.nonzero(same_class)
    ours, theirs = layouts.corners[first[pair], box], layouts.corners[second[pair], other]
    error = (np.abs(ours - theirs) / np.tile(ours[:, 2:] - ours[:, :2], 2)).sum(axis=1)
    free_sides = (np.minimum(np.abs(ours), np.abs(1 - ours)) > EDGE_MARGIN).sum(axis=1)
    extra_boxes = np.maximum((their_labels >= 0).sum(axis=1) - real.sum(axis=1), 0)
    totals = []
    for usual_error in SIDE_ERRORS:
        density = (CHANCE_SPREAD / (2 * usual_error)) ** free_sides * np.exp(-error / usual_error)
        best = np.zeros(real.shape)
        np.maximum.at(best, (pair, box), density)
        ratios = LOST_SHARE + (1 - LOST_SHARE) * best / chance[first]
        totals.append((np.log(ratios) * real).sum(axis=1) + extra_boxes * np.log(LOST_SHARE))
    return np.max(totals, axis=0)


def _components(count: int, first: Array, second: Array) -> Array:
    """(count,) for each node, the lowest node that the given edges connect it with."""
    root = np.arange(count)
    while (root[first] != root[second]).any():
        low, high = np.sort([root[first], root[second]], axis=0)
        np.minimum.at(root, high, low)
        while (root != root[root]).any():
            root = root[root]
    return root
