"""`relation`: corrections to a detector's scores and boxes, from messages between related boxes.

Every output starts at the detector's own answer, so what little data cannot teach stays unchanged.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from lightning_ctx.batch import Batch
from lightning_ctx.core.detections import Annotations
from lightning_ctx.core.geometry import to_corners
from lightning_ctx.metrics.matching import IOU_THRESHOLDS
from lightning_ctx.networks.base import Network, Prediction
from lightning_ctx.networks.geometry import sides_first
from lightning_ctx.networks.relation_inputs import (
    EDGE_FEATURES,
    OVERLAP_FEATURES,
    OWN_FEATURES,
    SCENE_FEATURES,
    Layout,
    Neighbours,
    context_features,
    own_features,
    scene_features,
)

CURVE_TERMS = 3  # a row's logit is a parabola over the IoU thresholds
OUTPUTS = (2 * CURVE_TERMS, 2, 4, 4, 2)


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
        self.gates = zeroed(nn.Linear(edge_width, 5))  # attention, and a vote on each side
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
        # Attention, with silence as one more choice: a neighbour's duplicates add nothing to it.
        weights = (gates[0].float().clamp(max=10).exp() * neighbours.real).view(-1, count, 1)
        heard = (messages * (2 * weights / (1 + weights.sum(1, keepdim=True)))).sum(1)
        vote = (gates[1:] * neighbours.pulls * neighbours.real).sum(3)
        return state + self.update(torch.cat([state, heard], dim=1)), vote


class Relation(Network, key="relation"):
    top = None
    objects_within_image: Tensor
    strictness: Tensor
    curves: Tensor
    horizontal: Tensor

    def __init__(
        self,
        classes: int,
        width: int,
        edge_width: int,
        neighbours: int,
        rounds: int,
        overlaps: bool,
        scene: bool,
        company: bool,
    ) -> None:
        super().__init__(classes)
        self.neighbours = neighbours
        self.own = nn.Linear(OWN_FEATURES, width)
        self.embedding = nn.Parameter(torch.zeros(classes, width))
        self.overlaps = nn.Linear(OVERLAP_FEATURES, width, bias=False) if overlaps else None
        self.scene = nn.Linear(SCENE_FEATURES, width, bias=False) if scene else None
        self.company = zeroed(nn.Linear(classes, width, bias=False)) if company else None
        self.encode = nn.Sequential(nn.SiLU(), nn.Linear(width, width))
        self.rounds = nn.ModuleList(MessageRound(width, edge_width) for _ in range(rounds))
        self.decode = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width), nn.SiLU())
        self.head = zeroed(nn.Linear(width, sum(OUTPUTS)))
        self.register_buffer("objects_within_image", torch.tensor(True))
        level = torch.linspace(-1, 1, len(IOU_THRESHOLDS))[:, None, None]
        self.register_buffer("strictness", -((level + 1) ** 2))
        self.register_buffer("curves", torch.stack([level**0, level, level**2 - 0.4], dim=1))
        self.register_buffer("horizontal", torch.tensor([1.0, 0, 1, 0])[:, None, None])
        with torch.no_grad():  # as one layer over all these inputs would start
            for layer in filter(None, (self.own, self.overlaps, self.scene)):
                layer.weight.uniform_(-0.16, 0.16)

    def class_parameters(self) -> list[nn.Parameter]:
        return [self.embedding, *(self.company.parameters() if self.company else ())]

    def adapt(self, annotations: Annotations) -> None:
        # Some sets box the whole of a cut-off object; there, moved boxes may leave the image.
        corners = to_corners(annotations.boxes)
        limits = annotations.images.sizes[annotations.image]
        outside = ((corners[:, :2] < -2) | (corners[:, 2:] > limits + 2)).any(axis=1)
        self.objects_within_image.fill_(bool(outside.sum() <= 0.01 * len(annotations)))

    def forward(self, batch: Batch) -> RelationOutput:
        layout = Layout.of(batch)
        state, votes = self._states(batch, layout)
        outputs = torch.addmm(self.head.bias[:, None], self.head.weight, self.decode(state).T)
        outputs = outputs.float().view(-1, *batch.scores.shape)
        terms, slopes, relative, pixels, drift = outputs.split(OUTPUTS)
        lifts = (terms.unflatten(0, (2, 1, -1)) * self.curves).sum(2)
        logits = (layout.logits * (1 + slopes / 4))[:, None] + self.strictness + lifts

        # A detector's drift to one side is the one thing that mirroring an image reverses.
        sideways = drift[0] + drift[1] * layout.extent[0] / 40
        if batch.mirrored is not None:
            sideways = torch.where(batch.mirrored[:, None], -sideways, sideways)
        steps = 0.4 * (relative / 8 + votes / 4).tanh() * layout.extent.repeat(2, 1, 1)
        steps = steps + pixels + sideways * self.horizontal
        moved = sides_first(batch.boxes) + steps
        clipped = torch.minimum((layout.sides + steps).relu(), layout.limits)
        return RelationOutput(logits, torch.where(self.objects_within_image, clipped, moved))

    def _states(self, batch: Batch, layout: Layout) -> tuple[Tensor, Tensor]:
        """Each row's state (B * N, W), and its neighbours' votes on each side (4, B, N)."""
        state = self.own(own_features(batch, layout).flatten(1).T)
        state = state + self.embedding.index_select(0, batch.labels.flatten())
        if self.overlaps or self.rounds:
            summaries, neighbours = context_features(batch, layout, self.neighbours)
        if self.overlaps:
            state = state + self.overlaps(summaries.flatten(1).T)
        state = state.unflatten(0, batch.scores.shape)
        if self.scene:
            state = state + self.scene(scene_features(batch, layout))[:, None]
        if self.company:
            best = batch.scores.new_zeros(len(state), self.classes)
            best.scatter_reduce_(1, batch.labels, batch.scores, "amax")
            state = state + self.company(best)[:, None]
        state, votes = self.encode(state.flatten(0, 1)), torch.zeros_like(layout.sides)
        for message_round in self.rounds:
            state, vote = message_round(state, neighbours)
            votes = votes + vote
        return state, votes

    def read(self, output: RelationOutput, batch: Batch) -> Prediction:
        scores, moved_scores = output.logits.sigmoid().mean(1)
        shifts = output.moved.movedim(0, -1) - batch.boxes
        return Prediction(scores, shifts=shifts, moved_scores=moved_scores)
