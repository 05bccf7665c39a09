"""Rescore an image without one of its boxes, for the report, where the network reads class vectors.

The report knows (box, class) pairs, several to a box and without vectors. The network needs the
image's whole scene, so each pair is traced back to its row in the cache.
"""

from dataclasses import dataclass, replace

import numpy as np
import torch

from lightning_ctx.batch import Ranked
from lightning_ctx.core.detections import Array, Detections
from lightning_ctx.data.labelled import Split
from lightning_ctx.networks import Network


@dataclass(frozen=True)
class PairRescorer:
    network: Network
    split: Split
    baseline: Detections  # the pairs that trials leave out from

    def rescore(self, trials: Detections) -> Detections:
        """Each image of `trials` is one of the baseline's, perhaps without some of its pairs."""
        scores = np.empty(len(trials))
        positions = np.searchsorted(self.baseline.images.ids, trials.images.ids)
        for trial, image in enumerate(positions):
            pairs = trials.image == trial
            scores[pairs] = self._scores(image, trials.take(pairs))
        return replace(trials, scores=scores)

    def _scores(self, image: int, pairs: Detections) -> Array:
        ranked, place = self.split.source.ranked, self.split.images[[image]]
        rows = ranked.offsets[place] + np.arange(ranked.lengths(place, self.network.top)[0])
        scene = self.split.detections(rows, class_scores=True)
        # A box leaves the scene with the pair of its own class.
        listed = _likeness(self.baseline.take(self.baseline.image == image), scene) == 2
        likeness = _likeness(pairs, scene)
        stays = ~listed.any(axis=0) | (likeness == 2).any(axis=0)
        table = self._table(scene)  # where a box has left, its other pairs keep their scores
        if stays.any() and not stays.all():
            table[stays] = self._table(scene.take(stays))
        return table[likeness.argmax(axis=1), pairs.label]

    @torch.inference_mode()
    def _table(self, scene: Detections) -> Array:
        """(rows, C) the network's scores for one image's rows."""
        batch = Ranked.of(scene).batch(scene.image[:1], np.array([len(scene)]), class_scores=True)
        prediction = self.network.predict(batch)
        if prediction.class_scores is None:
            return prediction.scores[0, :, None].repeat(1, self.network.classes).numpy()
        return prediction.class_scores[0].numpy()


def _likeness(pairs: Detections, scene: Detections) -> Array:
    """(pairs, rows): 1 for the same box, 2 for the same box and class."""
    same_box = (pairs.boxes[:, None] == scene.boxes).all(axis=2)
    return same_box * (1 + (pairs.label[:, None] == scene.label))
