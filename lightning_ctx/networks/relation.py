"""`relation`: corrections to a detector's scores and boxes, from messages between related boxes.

Every output starts at the detector's own answer, so what little data cannot teach stays unchanged.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from lightning_ctx.batch import Batch
from lightning_ctx.detections import Annotations
from lightning_ctx.geometry import to_corners
from lightning_ctx.metrics.matching import IOU_THRESHOLDS
from lightning_ctx.networks.base import Network, Prediction
from lightning_ctx.networks.geometry import sides_first
from lightning_ctx.networks.relation_inputs import (
    EDGE_FEATURES,
    OVERLAP_FEATURES,
    OWN_FEATURES,
    Layout,
    Neighbours,
    context_features,
    own_features,
)

THRESHOLDS = len(IOU_THRESHOLDS)


@dataclass
class RelationOutput:
    logits: Tensor  # (2, T, B, N) of a hit at each threshold: for the given box, then the moved one
    moved: Tensor  # (4, B, N) corners in pixels


def zeroed(layer: nn.Linear) -> nn.Linear:
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


class MessageRound(nn.Module):
    def __init__(self, width: int, edge_width: int) -> None:
        super().__init__()
        self.edge = nn.Linear(EDGE_FEATURES, edge_width, bias=False)
        self.ends = nn.Linear(width, 2 * edge_width)
        self.gates = nn.Linear(edge_width, 5)
        self.update = nn.Sequential(
            nn.Linear(width + edge_width, width), nn.SiLU(), nn.Linear(width, width)
        )

    def forward(self, state: Tensor, neighbours: Neighbours) -> tuple[Tensor, Tensor]:
        """The new state (B * N, W), and the neighbours' vote on each side (4, B, N)."""
        count = neighbours.real.shape[2]
        receiver, sender = self.ends(state).chunk(2, dim=1)
        messages = sender.contiguous().index_select(0, neighbours.index)
        messages = torch.addmm(messages, neighbours.edges.flatten(1).T, self.edge.weight.T)
        messages = (messages.view(len(state), count, -1) + receiver[:, None]).relu_()
        gates = torch.addmm(self.gates.bias[:, None], self.gates.weight, messages.flatten(0, 1).T)
        gates = gates.view(5, *neighbours.real.shape)
        weights = (gates[0].sigmoid() * neighbours.real).view(-1, count, 1)
        heard = (messages * weights).sum(1)
        vote = (gates[1:] * neighbours.pulls * neighbours.real).sum(3)
        return state + self.update(torch.cat([state, heard], dim=1)), vote


class Relation(Network, key="relation"):
    top = None
    objects_within_image: Tensor
    strictness: Tensor

    def __init__(
        self,
        classes: int,
        width: int,
        edge_width: int,
        neighbours: int,
        rounds: int,
        overlaps: bool,
        scene: bool,
        class_dropout: float,
        scene_dropout: float = 0.0,
    ) -> None:
        super().__init__(classes)
        self.neighbours, self.class_dropout = neighbours, class_dropout
        self.scene_dropout = scene_dropout
        self.own = nn.Linear(OWN_FEATURES, width)
        self.embedding = nn.Parameter(torch.zeros(classes, width))
        self.overlaps = nn.Linear(OVERLAP_FEATURES, width, bias=False) if overlaps else None
        self.scene = zeroed(nn.Linear(classes, width, bias=False)) if scene else None
        self.encode = nn.Sequential(nn.SiLU(), nn.Linear(width, width))
        self.rounds = nn.ModuleList(MessageRound(width, edge_width) for _ in range(rounds))
        self.decode = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width), nn.SiLU())
        self.head = zeroed(nn.Linear(width, 2 * THRESHOLDS + 2 + 8))
        self.register_buffer("objects_within_image", torch.tensor(True))
        self.register_buffer("strictness", -4 * torch.linspace(0, 1, THRESHOLDS) ** 2)

    def adapt(self, annotations: Annotations) -> None:
        # Some sets box the whole of a cut-off object; there, moved boxes may leave the image.
        corners = to_corners(annotations.boxes)
        limits = annotations.images.sizes[annotations.image]
        outside = ((corners[:, :2] < -2) | (corners[:, 2:] > limits + 2)).any(axis=1)
        self.objects_within_image.fill_(bool(outside.sum() <= 0.01 * len(annotations)))

    def forward(self, batch: Batch) -> RelationOutput:
        layout, shape = Layout.of(batch), batch.scores.shape
        identity = self.embedding.index_select(0, batch.labels.flatten())
        if self.training:
            identity = identity * (torch.rand_like(identity[:, :1]) >= self.class_dropout)
        state = self.own(own_features(batch, layout).flatten(1).T) + identity
        if self.overlaps or self.rounds:
            summaries, neighbours = context_features(batch, layout, self.neighbours)
        if self.overlaps:
            state = state + self.overlaps(summaries.flatten(1).T)
        if self.scene:
            best = batch.scores.new_zeros(shape[0], self.classes)
            best.scatter_reduce_(1, batch.labels, batch.scores, "amax")
            best = functional.dropout(best, self.scene_dropout, self.training)
            state = (state.view(*shape, -1) + self.scene(best)[:, None]).flatten(0, 1)
        state = self.encode(state)
        votes = torch.zeros_like(layout.sides)
        for message_round in self.rounds:
            state, vote = message_round(state, neighbours)
            votes = votes + vote

        outputs = torch.addmm(self.head.bias[:, None], self.head.weight, self.decode(state).T)
        outputs = outputs.float().view(-1, *shape)
        lifts, slopes, relative, pixels = outputs.split([2 * THRESHOLDS, 2, 4, 4])
        start = (layout.logits * (1 + slopes / 4))[:, None] + self.strictness[:, None, None]
        logits = start + lifts.view(2, THRESHOLDS, *shape)
        steps = 0.4 * (relative / 8 + votes / 4).tanh() * layout.extent.repeat(2, 1, 1) + pixels
        moved = sides_first(batch.boxes) + steps
        clipped = torch.minimum((layout.sides + steps).relu(), layout.limits)
        return RelationOutput(logits, torch.lerp(moved, clipped, self.objects_within_image.float()))

    def read(self, output: RelationOutput, batch: Batch) -> Prediction:
        scores, moved_scores = output.logits.sigmoid().mean(1)
        shifts = output.moved.movedim(0, -1) - batch.boxes
        return Prediction(scores, shifts=shifts, moved_scores=moved_scores)
