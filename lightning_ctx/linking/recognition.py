"""Whether the sources that are given to `fuse` are the fitted ones, each in its place.

For each pair of sources, each scene votes by a likelihood ratio on its scores: as fitted, or the
other way round. Only the two sources' difference counts, which new scenes leave standing, and only
above the lowest score of either, which no cut and no limit on rows has touched.
"""

import re
from collections.abc import Sequence
from itertools import combinations
from threading import Lock

import numpy as np

from lightning_ctx.core.detections import IMAGES_AT_ONCE, Array, Detections
from lightning_ctx.core.errors import InputError
from lightning_ctx.core.logits import sigmoid
from lightning_ctx.formats.checks import refuse_copies
from lightning_ctx.linking.sources import Fusion

EDGES = sigmoid(np.arange(-7, 7.5, 0.5))  # between the bins of scores
BINS = len(EDGES) + 1
PRIOR_ROWS = 5  # added to each bin, so that an empty one is no proof
# In standard deviations: of a fitted bin's difference, and of the two kinds of vote.
NOTABLE, SURE_OF_COUNTS, SURE_OF_SHAPES = 2.0, 4.0, 3.0
LEAST_MAJORITY = 1 / 3  # two votes to one: among many images, like sources differ by a little
LEAST_VARIANCE = 1e-6  # votes that are only rounding errors decide nothing
GRID = 16  # cells along a side of an image, for telling scenes apart
ENOUGH_IMAGES, POOLED_IMAGES = 64, 500  # in one call to be judged alone; in the first small calls
FEWEST_EQUAL_ROWS = 3  # fewer may be equal by chance

Scene = tuple[float, ...]
_ADDING = Lock()  # cameras' threads may share a model; a lock of its own could not be pickled


def signature(rows: Detections) -> tuple[float, ...]:
    """The number of rows in each bin of scores."""
    counts = np.bincount(np.searchsorted(EDGES, rows.scores), minlength=BINS)
    return tuple(counts.astype(float).tolist())


def check_count(fusion: Fusion | None, count: int) -> Fusion:
    if fusion is None:
        raise InputError("the model was fitted on one source, so it has nothing to fuse")
    if count != len(fusion.sources):
        raise InputError(
            f"the model fuses {len(fusion.sources)} sources and was given {count}; "
            f"it was fitted on {_listed(fusion)}"
        )
    return fusion


def slots_by_name(fitted: Sequence[str], given: Sequence[str]) -> list[int] | None:
    """The slot of each given path, if the words that told the fitted paths apart tell these too."""
    fitted_words, given_words = (
        [set(re.findall(r"[^\W_]+", name.casefold())) for name in names]
        for names in (fitted, given)
    )
    telling = set.union(*fitted_words) - set.intersection(*fitted_words)
    slots = {frozenset(words & telling): slot for slot, words in enumerate(fitted_words)}
    found = [slots.get(frozenset(words & telling), -1) for words in given_words]
    return found if sorted(found) == list(range(len(fitted))) else None


class Recogniser:
    """Refuses sources that are evidently out of order. Small calls pool their votes at first.

    Example:
        recogniser = Recogniser(card.fusion)
        recogniser.check([first, second], ["runs/a.json", "runs/b.json"])
    """

    def __init__(self, fusion: Fusion) -> None:
        self.fusion = fusion
        self.pairs = list(combinations(range(len(fusion.sources)), 2))
        self.first, self.second = np.array(self.pairs, np.int64).reshape(-1, 2).T
        signatures = (source.signature for source in fusion.sources)
        fitted = np.array([each if len(each) == BINS else (0.0,) * BINS for each in signatures])
        first, second = fitted[self.first], fitted[self.second]
        notable = np.abs(first - second) > NOTABLE * np.sqrt(first + second)
        ratios = np.log((first + PRIOR_ROWS) / (second + PRIOR_ROWS))
        self.log_ratios = ratios * (notable & _above_lowest(first, second))  # (P, BINS)
        self.pool = _Poll(len(self.pairs))

    def check(self, sources: Sequence[Detections], paths: Sequence[str] | None = None) -> None:
        images = len(sources[0].images)
        pooled = images < ENOUGH_IMAGES and paths is None
        poll = self.pool if pooled else _Poll(len(self.pairs))
        if poll.images >= POOLED_IMAGES:
            return
        names = paths or [f"source {slot}" for slot in range(len(sources))]
        if max(map(len, sources)) >= FEWEST_EQUAL_ROWS:
            refuse_copies(names, sources)
        voters, scenes = _scenes(max(sources, key=len))
        poll.add(scenes, self._evidence(sources, voters))
        poll.images += images
        confirmed, contradicted = poll.verdicts()
        wrong = [self.pairs[pair] for pair in np.flatnonzero(contradicted)]
        if wrong:
            self.pool = _Poll(len(self.pairs))
            raise self._out_of_order("scores", names[wrong[0][0]], names[wrong[0][1]])
        if confirmed.all():
            poll.images = POOLED_IMAGES
        if paths is not None:
            self._check_paths(paths, confirmed)

    def _check_paths(self, paths: Sequence[str], confirmed: Array) -> None:
        """Names such as predict and predict2 get reused, so sure scores overrule them."""
        slots = slots_by_name([source.name for source in self.fusion.sources], paths)
        for place, slot in enumerate(slots or ()):
            pair = min(place, slot), max(place, slot)
            if slot != place and not confirmed[self.pairs.index(pair)]:
                raise self._out_of_order("names", paths[pair[0]], paths[pair[1]])

    def _evidence(self, sources: Sequence[Detections], images: Array) -> Array:
        """(I, 2, P) log likelihood ratios, of the fitted order to the other.

        The first kind goes by the numbers of rows in the bins. The second goes by their shares,
        and so is not misled by a source that now leaves out some classes.
        """
        counts = np.stack([_histograms(rows)[images] for rows in sources], axis=1)
        first, second = counts[:, self.first], counts[:, self.second]  # (I, P, BINS)
        usable = _above_lowest(first, second)
        first, second = first * usable, second * usable
        first_sum, second_sum = (first * self.log_ratios).sum(2), (second * self.log_ratios).sum(2)
        first_share = first.sum(2) / (first + second).sum(2).clip(min=1)
        by_shapes = 2 * (first_sum - first_share * (first_sum + second_sum))
        return np.stack([first_sum - second_sum, by_shapes], axis=1)

    def _out_of_order(self, evidence: str, name: str, other_name: str) -> InputError:
        return InputError(
            f"by their {evidence}, {name} and {other_name} are not in the order of fitting, which "
            f"was {_listed(self.fusion)}; give them in that order, or fit again if a detector has "
            "changed"
        )


class _Poll:
    """The evidence so far. A scene has one vote, however many frames show it."""

    def __init__(self, pairs: int) -> None:
        self.images = 0
        self.scenes: dict[Scene, int] = {}
        self.evidence = np.zeros((0, 2, pairs))  # each scene's log likelihood ratios

    def add(self, scenes: list[Scene], evidence: Array) -> None:
        with _ADDING:
            places = [self.scenes.setdefault(scene, len(self.scenes)) for scene in scenes]
            more = np.zeros((len(self.scenes) - len(self.evidence), *evidence.shape[1:]))
            self.evidence = np.concatenate([self.evidence, more])
            np.add.at(self.evidence, places, evidence)

    def verdicts(self) -> tuple[Array, Array]:
        """(P,) bool each: the pairs that are surely in their order, and those surely not."""
        votes = np.tanh(self.evidence / 2)  # the chance of the fitted order, less the other's
        lead = votes.sum(axis=0)
        counts, shapes = lead / np.sqrt(np.square(votes).sum(axis=0) + LEAST_VARIANCE)
        sure = (np.abs(counts) >= SURE_OF_COUNTS) & (shapes * np.sign(counts) >= SURE_OF_SHAPES)
        sure &= (np.abs(lead) >= LEAST_MAJORITY * np.abs(votes).sum(axis=0)).all(axis=0)
        return sure & (counts > 0), sure & (counts < 0)


def _scenes(rows: Detections) -> tuple[Array, list[Scene]]:
    """Images with rows, spread over the set, and the class, place and size of each one's best."""
    best_scores = np.zeros(len(rows.images))
    np.maximum.at(best_scores, rows.image, rows.scores)
    best = np.flatnonzero(rows.scores == best_scores[rows.image])
    images, first = np.unique(rows.image[best], return_index=True)
    step = len(images) // IMAGES_AT_ONCE + 1
    images, best = images[::step], best[first[::step]]
    corner, extent = rows.boxes[best, :2], rows.boxes[best, 2:]
    cell = (corner + extent / 2) / rows.images.sizes[images] * GRID
    octave = np.log2(extent.sum(axis=1).clip(min=1))
    scenes = np.floor(np.column_stack([rows.label[best], cell, octave]))
    return images, list(map(tuple, scenes.tolist()))


def _histograms(rows: Detections) -> Array:
    """(I, BINS)"""
    cells = rows.image * BINS + np.searchsorted(EDGES, rows.scores)
    return np.bincount(cells, minlength=len(rows.images) * BINS).reshape(-1, BINS)


def _above_lowest(first: Array, second: Array) -> Array:
    """(..., BINS) bool: the bins above the lowest one with rows, in both histograms."""
    return (first.cumsum(-1) > first) & (second.cumsum(-1) > second)


def _listed(fusion: Fusion) -> str:
    return ", ".join(source.name for source in fusion.sources)
