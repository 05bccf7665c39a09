"""What an exported file computes: a saved model on one image, from sorting to thresholds."""

import numpy as np
import torch
from torch import Tensor, nn

from lightning_ctx.batch import Batch
from lightning_ctx.core.detections import Classes
from lightning_ctx.networks.base import Network, Prediction
from lightning_ctx.rescoring.blend import Blender, reaches
from lightning_ctx.rescoring.card import ModelCard
from lightning_ctx.rescoring.exported_model import graph_labels
from lightning_ctx.rescoring.inference import predict_batch

# Corners times this are whole numbers, whose differences are exact, as in the float64 that
# `Detections` has and some runtimes lack. It leaves room for images of 4 million pixels a side.
STEPS_PER_PIXEL = 2.0**40
PADDING_SCORE = -1.0  # sorts last, and is under every floor


def ranking(corners: Tensor, scores: Tensor, labels: Tensor) -> Tensor:
    """(N,) the order of `Detections.ranking`: best first, and ties by content."""

    def by_content(order: Tensor) -> Tensor:
        left, top, right, bottom = (corners * STEPS_PER_PIXEL).long().unbind(1)
        for key in (left, top, right - left, bottom - top, labels, -scores):  # the weakest first
            order = order.gather(0, key.gather(0, order).argsort(stable=True))
        return order

    ranked, order = scores.sort(stable=True, descending=True)
    has_ties = (ranked == ranked.roll(1)).any()
    return torch.cond(has_ties, by_content, lambda order: order.clone(), (order,))


class ClassLookup(nn.Module):
    """From the detector's labels to positions in the model's classes.

    A graph cannot raise an error, but a lookup past the end fails, and so an unknown label does.
    """

    numbers: Tensor
    positions: Tensor
    from_end: Tensor  # (C, 1): some runtimes cannot multiply no rows by a plain vector

    def __init__(self, classes: Classes) -> None:
        super().__init__()
        self.register_buffer("numbers", torch.from_numpy(graph_labels(classes)))
        self.register_buffer("positions", torch.arange(len(classes)))
        self.register_buffer("from_end", (self.positions[:, None] - len(classes)).float())

    def forward(self, labels: Tensor) -> Tensor:
        # The product picks each label's own entry, or 0, faster than a search for it.
        from_end = (labels[:, None] == self.numbers).float() @ self.from_end
        return self.positions.index_select(0, from_end.squeeze(1).long() + len(self.positions))


class ImageGraph(nn.Module):
    """Takes and gives the rows of one image in any order, as the exported file does.

    Example:
        graph = ImageGraph(card, network, refine_boxes=False)
        new_scores, new_boxes, keep = graph(boxes, scores, labels, image_size)
    """

    thresholds: Tensor

    def __init__(self, card: ModelCard, network: Network, refine_boxes: bool) -> None:
        super().__init__()
        self.card, self.network = card, network
        self.class_positions = ClassLookup(card.classes)
        self.blender = Blender.of(card, refine_boxes)
        thresholds = card.thresholds_for(refine_boxes) or (0.0,) * len(card.classes)
        self.register_buffer("thresholds", torch.tensor(thresholds))
        self.float().eval().requires_grad_(False)

    def forward(
        self, boxes: Tensor, scores: Tensor, labels: Tensor, image_size: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        labels = self.class_positions(labels)
        if self.blender is not None:
            prediction = self.predict(boxes, scores, labels, image_size)
            least = torch.cat([scores, scores.new_ones(1)]).amin(0, keepdim=True)
            scores, shifts, _ = self.blender(prediction, boxes, scores, labels, least)
            if shifts is not None:
                boxes = boxes + shifts
        keep = reaches(scores, self.thresholds.index_select(0, labels))
        return scores.clone(), boxes.clone(), keep  # no output may be an input itself

    def predict(
        self, boxes: Tensor, scores: Tensor, labels: Tensor, image_size: Tensor
    ) -> Prediction:
        """The network's prediction for each row, in the given order."""
        rows = scores.shape[0]
        # One row of padding, as networks need a row even where the image has none.
        boxes = torch.cat([boxes, boxes.new_zeros(1, 4)])
        scores = torch.cat([scores, scores.new_full((1,), PADDING_SCORE)])
        labels = torch.cat([labels, labels.new_zeros(1)])
        order = ranking(boxes, scores, labels)
        mask = reaches(scores.index_select(0, order), self.card.floor)
        shown = torch.where(mask, order, rows)  # the padding stands in for rows under the floor
        batch = Batch(
            boxes=boxes.index_select(0, shown)[None],
            scores=scores.index_select(0, shown).relu()[None],
            labels=labels.index_select(0, shown)[None],
            mask=mask[None],
            sizes=image_size.flip(0)[None],
            rows=order[None],
            lengths=np.empty(0),  # a network that needs them on the host cannot be traced
        )
        prediction = predict_batch(self.network, batch, self.card.image_sides)
        ranks = order.scatter(0, order, torch.arange(rows + 1))[:rows]
        columns = {name: column for name, column in vars(prediction).items() if column is not None}
        return Prediction(
            **{name: column.squeeze(0).index_select(0, ranks) for name, column in columns.items()}
        )
