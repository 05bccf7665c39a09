"""Random images on a coarse grid, where touching edges and identical boxes are common, and the
thesis's definitions as plain loops."""

import numpy as np
import torch
from hypothesis import strategies as st

from lightning_ctx.batch import Batch, Padding, Targets
from lightning_ctx.networks.geometry import REGIONS

CLASSES, SIDE = 3, 8

spans = st.lists(st.integers(0, SIDE), min_size=2, max_size=2).map(sorted)
boxes = st.builds(lambda x, y: (x[0], y[0], x[1], y[1]), spans, spans)
vectors = st.lists(st.integers(0, 16).map(lambda n: n / 16), min_size=CLASSES, max_size=CLASSES)
# A detection is its corners, its class vector and its true label; an image is a list of them.
detections = st.tuples(boxes, vectors, st.integers(-1, CLASSES))
image_lists = st.lists(st.lists(detections, min_size=1, max_size=7), min_size=1, max_size=3)


def random_images(seed, *lengths):
    random = np.random.default_rng(seed)

    def detection():
        corners = np.sort(random.integers(0, SIDE + 1, (2, 2)), axis=0).flatten().tolist()
        vector = (random.integers(0, 17, CLASSES) / 16).tolist()
        return corners, vector, int(random.integers(-1, CLASSES + 1))

    return [[detection() for _ in range(length)] for length in lengths]


def batch_of(images):
    lengths = np.array([len(image) for image in images])
    padding = Padding.of(np.cumsum(lengths) - lengths, lengths)
    rows = [row for image in images for row in image]
    corners, scores, truth = map(np.array, zip(*rows, strict=True))
    return Batch(
        boxes=padding.fill(corners, np.float32),
        scores=padding.fill(scores.max(1), np.float32),
        labels=padding.fill(scores.argmax(1), np.int64),
        mask=torch.from_numpy(padding.mask),
        sizes=torch.full((len(images), 2), float(SIDE)),
        rows=padding.fill(padding.rows, np.int64),
        lengths=lengths,
        class_scores=padding.fill(scores, np.float16),
        targets=Targets(padding.fill(truth, np.int64, blank=-1), *[None] * 5),
    )


def regions_by_definition(query, other):
    """The names of the spatial region and the region of scale in which `other` lies."""
    left, top, right, bottom = query
    x0, y0, x1, y1 = other
    if left <= x0 and top <= y0 and x1 <= right and y1 <= bottom:
        spatial = "inside"
    elif x0 <= left and y0 <= top and right <= x1 and bottom <= y1:
        spatial = "outside"
    elif min(right, x1) > max(left, x0) and min(bottom, y1) > max(top, y0):
        spatial = "overlapping"
    elif y1 < top:
        spatial = "upper"
    elif y0 > bottom:
        spatial = "lower"
    else:
        spatial = "middle"
    ours, theirs = (right - left) * (bottom - top), (x1 - x0) * (y1 - y0)
    if theirs > 1.5 * ours:
        return spatial, "bigger"
    return spatial, "smaller" if 1.5 * theirs < ours else "equidimensional"


def summaries_by_definition(image, query, context_vectors):
    """(9, C) for one detection of an image."""
    best = np.zeros((len(REGIONS), CLASSES))
    for other, vector in enumerate(context_vectors):
        if other != query:
            for name in regions_by_definition(image[query][0], image[other][0]):
                best[REGIONS.index(name)] = np.maximum(best[REGIONS.index(name)], vector)
    return best
