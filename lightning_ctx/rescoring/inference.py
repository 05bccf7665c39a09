"""Run a network over whole sets of detections, outside any training framework."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from lightning_ctx.batch import Ranked, like_length_groups
from lightning_ctx.core.detections import Array, Detections
from lightning_ctx.core.geometry import from_corners, to_corners
from lightning_ctx.networks import Network
from lightning_ctx.rescoring.blend import Blend

ACCELERATOR_BATCH_SCALE = 64


@dataclass(frozen=True)
class Opinions:
    """A network's answers, a row for each detection. What it does not give is None."""

    scores: Array  # (N,)
    shifts: Array | None = None  # (N, 4) pixels to add to the corners
    moved_scores: Array | None = None  # (N,)
    best_label: Array | None = None  # (N,) the likeliest class
    best_score: Array | None = None  # (N,)

    def take(self, rows: Array) -> "Opinions":
        return Opinions(**{name: column[rows] for name, column in self._columns().items()})

    def _columns(self) -> dict[str, Array]:
        return {name: column for name, column in vars(self).items() if column is not None}

    @classmethod
    def joined(cls, parts: list["Opinions"], rows: list[Array]) -> "Opinions":
        """Parts that together hold each row once, put in row order."""
        if not parts:
            return cls(np.empty(0))
        place, columns = np.concatenate(rows), {}
        for name in parts[0]._columns():
            values = np.concatenate([getattr(part, name) for part in parts])
            columns[name] = np.empty(values.shape, np.int64 if name == "best_label" else np.float64)
            columns[name][place] = values
        return cls(**columns)

    def applied(self, detections: Detections, blend: Blend, move: bool = False) -> Detections:
        """The detections with blended scores and, if asked, moved boxes."""
        scores, boxes = self.scores, detections.boxes
        if move and self.shifts is not None and self.moved_scores is not None:
            trust = np.array(blend.weights)[detections.label, None]
            scores, boxes = self.moved_scores, shifted(boxes, self.shifts * trust)
        scores = blend.scores(detections.scores, scores, detections.label)
        return replace(detections, scores=scores, boxes=boxes)


def shifted(boxes: Array, shifts: Array) -> Array:
    """Moved xywh boxes. One that has, or would have, no area stays as it is."""
    moved = from_corners(to_corners(boxes) + shifts)
    usable = (np.minimum(moved[:, 2:], boxes[:, 2:]) > 0).all(axis=1, keepdims=True)
    return np.where(usable & shifts.any(axis=1, keepdims=True), moved, boxes)


def batch_scale(device: torch.device) -> int:
    return 1 if device.type == "cpu" else ACCELERATOR_BATCH_SCALE


@torch.inference_mode()
def predict(network: Network, detections: Detections, class_scores: bool) -> Opinions:
    """The answers of a network in eval mode, for every row."""
    order = detections.ranking()
    wanted = detections if class_scores else replace(detections, class_scores=None)
    ranked = Ranked.of(wanted.take(order))
    lengths, device = np.diff(ranked.offsets), next(network.parameters()).device
    parts, rows = [], []
    for images in like_length_groups(lengths, network.images_at_once, batch_scale(device)):
        host = ranked.batch(images, lengths[images], class_scores)
        batch = host if device.type == "cpu" else host.to(device)
        prediction = network.read(network(batch), batch)
        answers = {name: getattr(prediction, name) for name in ("scores", "shifts", "moved_scores")}
        if prediction.class_scores is not None:
            answers["best_score"], answers["best_label"] = prediction.class_scores.max(2)
        real = host.mask.numpy()
        found = {name: a.cpu().numpy()[real] for name, a in answers.items() if a is not None}
        parts.append(Opinions(**found))
        rows.append(order[host.rows.numpy()[real]])
    return Opinions.joined(parts, rows)
