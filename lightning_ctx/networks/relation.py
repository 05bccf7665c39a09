"""`relation`: corrections to a detector's scores and boxes, from messages between related boxes.

Every output starts at the detector's own answer, so what little data cannot teach stays unchanged.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from lightning_ctx.batch import Batch
from lightning_ctx.core.bounds import Count, Positive
from lightning_ctx.core.detections import Annotations
from lightning_ctx.core.geometry import to_corners
from lightning_ctx.metrics.matching import IOU_THRESHOLDS
from lightning_ctx.networks.base import Network, Prediction
from lightning_ctx.networks.relation_classes import USUAL_SHAPE_FEATURES, UsualShapes
from lightning_ctx.networks.relation_features import (
    OWN_FEATURES,
    POSITION_FEATURES,
    SCENE_FEATURES,
    Layout,
    best_score_of_each_class,
    own_features,
    scene_features,
    stacked,
)
from lightning_ctx.networks.relation_members import MemberLayers
from lightning_ctx.networks.relation_pairs import (
    EDGE_FEATURES,
    OVERLAP_FEATURES,
    Neighbours,
    compare_rows,
    summarise_overlaps,
)

SIDES = 4
# Layers that read features start wider than torch's default, so that their units bend from the
# first step: a few hundred steps are too few for the weights to grow that far.
INPUT_WEIGHT_BOUND, COMPANY_WEIGHT_BOUND, EDGE_WEIGHT_BOUND = 0.3, 0.6, 1.25
MOST_ATTENTION_LOGIT = 10.0  # keeps the exponential finite
ATTENTION_GAIN = 2.0  # before training, a lone neighbour shares its attention with the null slot
CURVE_TERMS = 3  # a row's logit is a parabola over the IoU thresholds
MEAN_SQUARE_LEVEL = 0.4  # taken off the square term, so that it bends the curve without lifting it
LONGEST_STEP = 0.4  # in box sizes: under a half, so that opposite sides do not meet
# Adam moves every output about equally fast, so those that need finer steps are scaled down.
SLOPE_UNIT, STEP_UNIT, VOTE_UNIT, DRIFT_UNIT = 1 / 4, 1 / 8, 1 / 4, 1 / 40
CALIBRATION_UNIT = 3.0  # and these need longer ones
BORDER_TOLERANCE = 2.0  # pixels by which an annotation may pass the border through rounding
STRAY_SHARE = 0.01  # of annotations that may lie outside their image by mistake


class Corrections(NamedTuple):
    """The head's outputs, (k, B, N) each. Where all are 0, the detector's answer stands."""

    curve_terms: Tensor  # added to the logit: the given box's parabola, then the moved one's
    slopes: Tensor  # the change in the weight of the detector's logit, for the same two
    steps: Tensor  # of each side, in box sizes
    pixel_steps: Tensor  # of each side
    pixel_drift: Tensor  # of the whole box, to the right
    drift: Tensor  # the same, in box widths


CORRECTION_WIDTHS = (2 * CURVE_TERMS, 2, SIDES, SIDES, 1, 1)


@dataclass
class RelationOutput:
    logits: Tensor  # (2, T, B, N) of a hit at each threshold: for the given box, then the moved one
    moved: Tensor  # (4, B, N) corners in pixels


def zeroed(layer: nn.Linear) -> nn.Linear:
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


def as_rows(features: Tensor) -> Tensor:
    """(F, ...) gives (M, F), as a view."""
    return features.flatten(1).T


def outputs_first(layer: nn.Linear, rows: Tensor) -> Tensor:
    """`layer(rows).T` in float32, with each output contiguous: what follows is elementwise."""
    return torch.addmm(layer.bias[:, None], layer.weight, rows.T).float()


def attention_with_null_slot(logits: Tensor, real: Tensor) -> Tensor:
    """A softmax over K neighbours and one more slot, of logit 0, that carries no message.

    A box can thus ignore all its neighbours, and many copies of one count little more than it does.
    """
    weights = logits.clamp(max=MOST_ATTENTION_LOGIT).exp() * real  # (1, K, B, N)
    return weights / (1 + weights.sum(1, keepdim=True))


class MessageRound(nn.Module):
    """Each row attends over messages from its neighbours, which also vote on where its sides go."""

    def __init__(self, width: int, edge_width: int) -> None:
        super().__init__()
        self.edge = nn.Linear(EDGE_FEATURES, edge_width, bias=False)
        nn.init.uniform_(self.edge.weight, -EDGE_WEIGHT_BOUND, EDGE_WEIGHT_BOUND)
        self.ends = nn.Linear(width, 2 * edge_width)
        self.gates = zeroed(nn.Linear(edge_width, 1 + SIDES))  # attention, and a vote on each side
        self.update = nn.Sequential(
            nn.Linear(width + edge_width, width), nn.SiLU(), nn.Linear(width, width)
        )

    def forward(self, state: Tensor, neighbours: Neighbours) -> tuple[Tensor, Tensor]:
        """The new state (B * N, W), and the neighbours' vote on each side (4, B, N)."""
        messages = self.messages(state, neighbours)
        gates = outputs_first(self.gates, messages.flatten(0, 1))
        logits, trust = gates.view(-1, *neighbours.real.shape[1:]).split([1, SIDES])
        attention = ATTENTION_GAIN * attention_with_null_slot(logits, neighbours.real)
        received = (messages * attention.view(*messages.shape[:2], 1)).sum(0)
        vote = (trust * neighbours.pulls).sum(1)
        return state + self.update(torch.cat([state, received], dim=1)), vote

    def messages(self, state: Tensor, neighbours: Neighbours) -> Tensor:
        """(K, B * N, E): one layer over the receiver's state, the sender's and their edge.

        The layer is a sum of three terms, so those of the states are computed once for each row.
        """
        as_receiver, as_sender = self.ends(state).chunk(2, dim=1)
        from_senders = as_sender.contiguous().index_select(0, neighbours.index)
        edges = as_rows(stacked(neighbours.edges))
        messages = torch.addmm(from_senders, edges, self.edge.weight.T)
        return (messages.view(-1, *as_receiver.shape) + as_receiver.contiguous()).relu_()


class Relation(Network, key="relation"):
    """The default network. docs/relation.md lists what it reads and gives.

    Example:
        parts = {"overlaps": True, "scene": True, "company": True}
        network = Relation(80, width=64, edge_width=32, neighbours=8, rounds=1, **parts)
        prediction = network.predict(batch)
    """

    top = None
    objects_within_image: Tensor
    strictness: Tensor  # (T, 1, 1) how the logit of a hit falls with the threshold, before training
    curves: Tensor  # (T, 3, 1, 1) the parabola's terms at each threshold
    horizontal: Tensor  # (4, 1, 1) 1 for the left and right sides

    def __init__(
        self,
        classes: int,
        width: Positive,
        edge_width: Positive,
        neighbours: Positive,
        rounds: Count,
        overlaps: bool,
        scene: bool,
        company: bool,
        position: bool = True,  # whether a box's place in the image is read
        members: Count = 0,  # slots of a row: sources, or steps in time
        times: tuple[int, ...] = (),  # for video, each slot's frame less the row's
        usual_shapes: bool = False,  # whether a box is compared with the objects of its class
        calibration: bool = False,  # whether each class has a parabola and a slope of its own
    ) -> None:
        super().__init__(classes)
        self.neighbours, self.position = neighbours, position
        self.usual_shapes = UsualShapes(classes) if usual_shapes else None
        inputs = OWN_FEATURES if position else OWN_FEATURES - POSITION_FEATURES
        self.own = nn.Linear(inputs + USUAL_SHAPE_FEATURES if usual_shapes else inputs, width)
        self.embedding = nn.Parameter(torch.zeros(classes, width))
        self.overlaps = nn.Linear(OVERLAP_FEATURES, width, bias=False) if overlaps else None
        self.scene = nn.Linear(SCENE_FEATURES, width, bias=False) if scene else None
        # Class co-occurrence, under the name that configs and saved weights have for it.
        self.company = nn.Linear(classes, width, bias=False) if company else None
        self.encode = nn.Sequential(nn.SiLU(), nn.Linear(width, width))
        self.rounds = nn.ModuleList(MessageRound(width, edge_width) for _ in range(rounds))
        self.decode = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width), nn.SiLU())
        self.head = zeroed(nn.Linear(width, sum(CORRECTION_WIDTHS)))
        # It cannot memorise images, so no prior holds it back. Without it, the shared layers would
        # make up for each class's miscalibration through whatever hints at the class.
        per_class = torch.zeros(CURVE_TERMS + 1, classes)
        self.calibration = nn.Parameter(per_class) if calibration else None
        for layer in filter(None, (self.own, self.overlaps, self.scene)):
            nn.init.uniform_(layer.weight, -INPUT_WEIGHT_BOUND, INPUT_WEIGHT_BOUND)
        if self.company:
            nn.init.uniform_(self.company.weight, -COMPANY_WEIGHT_BOUND, COMPANY_WEIGHT_BOUND)

        self.members = MemberLayers(members, width, times) if members else None

        level = torch.linspace(-1, 1, len(IOU_THRESHOLDS))[:, None, None]
        curves = [torch.ones_like(level), level, level**2 - MEAN_SQUARE_LEVEL]
        self.register_buffer("objects_within_image", torch.tensor(True))
        self.register_buffer("strictness", -((level + 1) ** 2))
        self.register_buffer("curves", torch.stack(curves, dim=1))
        self.register_buffer("horizontal", torch.tensor([1.0, 0, 1, 0])[:, None, None])

    def class_parameters(self) -> list[nn.Parameter]:
        return [self.embedding, *(self.company.parameters() if self.company else ())]

    def adapt(self, annotations: Annotations) -> None:
        # Some sets box the whole of a cut-off object; there, moved boxes may leave the image.
        corners = to_corners(annotations.boxes)
        limits = annotations.images.sizes[annotations.image] + BORDER_TOLERANCE
        outside = ((corners[:, :2] < -BORDER_TOLERANCE) | (corners[:, 2:] > limits)).any(axis=1)
        self.objects_within_image.fill_(bool(outside.sum() <= STRAY_SHARE * len(annotations)))
        if self.usual_shapes:
            self.usual_shapes.adapt(annotations)

    def forward(self, batch: Batch) -> RelationOutput:
        layout = Layout.of(batch)
        from_members, pulls = self.members(batch.members) if self.members else (None, None)
        state, votes = self._states(batch, layout, from_members)
        state = self.decode(state)
        outputs = outputs_first(self.head, state).view(-1, *batch.scores.shape)
        corrections = Corrections(*outputs.split_with_sizes(CORRECTION_WIDTHS))
        shares = LONGEST_STEP * (corrections.steps * STEP_UNIT + votes * VOTE_UNIT).tanh()
        if self.members and pulls is not None:
            shares = shares + self.members.steps(state, pulls)
        moved = self._moved_sides(corrections, shares, layout, batch.mirrored)
        return RelationOutput(self._hit_logits(corrections, layout, batch.labels), moved)

    def _states(
        self, batch: Batch, layout: Layout, from_members: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """Each row's state (B * N, W), and its neighbours' votes on each side (4, B, N)."""
        own = own_features(layout)
        if not self.position:
            del own["centre"], own["sides"]
        if self.usual_shapes:
            own |= self.usual_shapes(layout, batch.labels)
        state = self.own(as_rows(stacked(own)))
        state = state + self.embedding.index_select(0, batch.labels.flatten())
        if self.rounds:
            overlaps, neighbours = compare_rows(batch, layout, self.neighbours)
        elif self.overlaps:
            overlaps = summarise_overlaps(batch, layout)
        if self.overlaps:
            state = state + self.overlaps(as_rows(overlaps))
        state = state.unflatten(0, batch.scores.shape)
        if from_members is not None:
            state = state + from_members
        if self.scene:
            state = state + self.scene(stacked(scene_features(layout, batch.mask)).T)[:, None]
        if self.company:
            state = state + self.company(best_score_of_each_class(batch, self.classes))[:, None]
        state, votes = self.encode(state.flatten(0, 1)), state.new_zeros(())
        for message_round in self.rounds:
            state, vote = message_round(state, neighbours)
            votes = votes + vote
        return state, votes

    def _hit_logits(self, corrections: Corrections, layout: Layout, labels: Tensor) -> Tensor:
        """(2, T, B, N)"""
        slopes = corrections.slopes
        terms = corrections.curve_terms.unflatten(0, (2, 1, CURVE_TERMS))
        if self.calibration is not None:
            of_class = (self.calibration * CALIBRATION_UNIT).index_select(1, labels.flatten())
            class_terms, class_slopes = of_class.view(-1, *labels.shape).split([CURVE_TERMS, 1])
            terms, slopes = terms + class_terms, slopes + class_slopes
        detector = layout.logit * (1 + slopes * SLOPE_UNIT)
        return detector[:, None] + self.strictness + (terms * self.curves).sum(2)

    def _moved_sides(
        self, corrections: Corrections, shares: Tensor, layout: Layout, mirrored: Tensor | None
    ) -> Tensor:
        """(4, B, N). `shares` are the steps in box sizes."""
        drift = corrections.pixel_drift + corrections.drift * layout.extent[:1] * DRIFT_UNIT
        if mirrored is not None:  # a detector's drift is the one thing that mirroring reverses
            drift = torch.where(mirrored[:, None], -drift, drift)
        steps = shares * layout.side_lengths + corrections.pixel_steps + drift * self.horizontal
        clipped = torch.minimum((layout.sides + steps).relu(), layout.image_sides)
        return torch.where(self.objects_within_image, clipped, layout.given_sides + steps)

    def read(self, output: RelationOutput, batch: Batch) -> Prediction:
        scores, moved_scores = output.logits.sigmoid().mean(1)
        shifts = output.moved.movedim(0, -1) - batch.boxes
        return Prediction(scores, shifts=shifts, moved_scores=moved_scores)
