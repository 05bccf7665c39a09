"""Zorlu, "Rescoring Detections Based on Contextual Scores in Object Detection", METU, 2019.

Equations 1 to 3 of its chapter 3. Each network gives logits (B, N, C + 1), background last.
"""

from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from lightning_ctx.batch import Batch
from lightning_ctx.core.bounds import Count, Share
from lightning_ctx.core.errors import InputError
from lightning_ctx.networks.base import PAPERS_TOP, Network, Prediction
from lightning_ctx.networks.blocks import in_blocks
from lightning_ctx.networks.geometry import (
    REGIONS,
    SPATIAL_REGIONS,
    one_hot_regions,
    regions,
)
from lightning_ctx.networks.summaries import is_context, summarise
from lightning_ctx.networks.thesis_layers import (
    EVEN_SCORE,
    LOGIT_SPAN,
    SLOPE,
    Layers,
    detector_logits,
    plain_linears,
    scaled_context,
    scaled_logits,
    scaled_scores,
    silent_linears,
    start_at_detector,
    three_layers,
)

RegionKind = Literal["spatial", "scale"]
REGION_KINDS: dict[RegionKind, tuple[str, ...]] = {
    "spatial": REGIONS[:SPATIAL_REGIONS],
    "scale": REGIONS[SPATIAL_REGIONS:],
}
LEAST_PROBABILITY = 5e-4


def decode(class_scores: Tensor, mask: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Each image's best 100 (box, class) pairs: position, label, score, kept; (B, 100) each."""
    flat = (class_scores * mask[..., None]).flatten(1)
    scores, index = flat.topk(min(PAPERS_TOP, flat.shape[1]))
    classes = class_scores.shape[2]
    return index // classes, index % classes, scores, scores >= LEAST_PROBABILITY


class Classifier(Network):
    """A network that scores every class of every box, so it can change a label."""

    reads_class_scores = True

    def __init__(self, classes: int, binary: bool = False) -> None:
        super().__init__(classes)
        self.binary = binary  # a sigmoid for each class in place of the softmax

    def read(self, output: Tensor, batch: Batch) -> Prediction:
        logits = output.float()
        class_scores = (logits.sigmoid() if self.binary else logits.softmax(2))[..., :-1]
        return Prediction(class_scores.gather(2, batch.labels[..., None])[..., 0], class_scores)


class Mlp(Classifier, key="mlp"):
    """Equation 1: an MLP over a detection's class vector and the summaries of its regions."""

    def __init__(
        self,
        classes: int,
        hidden: Count,
        dropout: Share = 0.0,
        regions: tuple[RegionKind, ...] = tuple(REGION_KINDS),
        binary: bool = False,
        oracle: bool = False,
        layers: Layers = "plain",
    ) -> None:
        super().__init__(classes, binary)
        if not set(regions) <= set(REGION_KINDS):
            raise InputError(f"regions are {list(REGION_KINDS)}, not {list(regions)}")
        self.region_kinds, self.needs_labels = tuple(regions), oracle
        names = [name for kind, its in REGION_KINDS.items() if kind in regions for name in its]
        self.context = three_layers(layers, classes, names, hidden, dropout, binary)

    def features(self, batch: Batch) -> Tensor:
        """(B, N, (1 + R) * C): the detection's own vector, then a summary for each region."""
        vectors = context = batch.class_vectors(self.classes)
        if self.needs_labels:
            assert batch.targets is not None
            every_class = torch.arange(self.classes, device=vectors.device)
            context = (batch.targets.labels[..., None] == every_class).float()
        context = context[:, :PAPERS_TOP].contiguous()
        found = regions(batch.boxes, batch.boxes[:, :PAPERS_TOP])
        counted = is_context(batch.mask, PAPERS_TOP)
        summaries = [
            summarise(context, region, counted, len(names))
            for (kind, names), region in zip(REGION_KINDS.items(), found, strict=True)
            if kind in self.region_kinds
        ]
        return torch.cat([vectors[:, :, None], *summaries], dim=2).flatten(2)

    def logits(self, features: Tensor) -> Tensor:
        return self.context(features)

    def forward(self, batch: Batch) -> Tensor:
        return self.logits(self.features(batch))


def one_layer(classes: int, scaled: bool) -> nn.Linear:
    """With `scaled` it reads the detector's scaled logits, background's too; else its scores."""
    if not scaled:
        start_at_detector(layer := nn.Linear(classes, classes + 1))
        return layer
    layer = nn.Linear(classes + 1, classes + 1)
    layer.weight.data.copy_(LOGIT_SPAN * torch.eye(classes + 1))
    nn.init.constant_(layer.bias, -LOGIT_SPAN)
    return layer


class MuSigma(nn.Module):
    """(inputs - mu) * sigma, of the same inputs. Background has no score, and reads a zero."""

    def __init__(self, classes: int, scaled: bool) -> None:
        super().__init__()
        mu = [1.0] * (classes + 1) if scaled else [EVEN_SCORE] * classes + [0.0]
        self.mu = nn.Parameter(torch.tensor(mu))
        self.sigma = nn.Parameter(torch.full((classes + 1,), LOGIT_SPAN if scaled else SLOPE))

    def forward(self, inputs: Tensor) -> Tensor:
        return (functional.pad(inputs, (0, len(self.mu) - inputs.shape[-1])) - self.mu) * self.sigma


class GatedMlp(Mlp, key="gated_mlp"):
    """Equation 2: a gate for each class mixes that MLP with one on the detection alone."""

    def __init__(
        self,
        classes: int,
        hidden: Count,
        dropout: Share = 0.0,
        branch: Literal["mlp", "single_fc", "mu_sigma"] = "mlp",
        regions: tuple[RegionKind, ...] = tuple(REGION_KINDS),
        binary: bool = False,
        oracle: bool = False,
        layers: Layers = "plain",
    ) -> None:
        super().__init__(classes, hidden, dropout, regions, binary, oracle, layers)
        self.scales_scores = layers == "structured" and branch != "mlp"
        branches = {
            "mlp": lambda: three_layers(layers, classes, (), hidden, dropout, binary),
            "single_fc": lambda: one_layer(classes, self.scales_scores),
            "mu_sigma": lambda: MuSigma(classes, self.scales_scores),
        }
        if branch not in branches:
            raise InputError(f"branch is one of {list(branches)}, not {branch!r}")
        self.alone = branches[branch]()
        self.gate = nn.Parameter(torch.zeros(classes + 1))

    def logits(self, features: Tensor) -> Tensor:
        gate, vectors = self.gate.sigmoid(), features[..., : self.classes]
        if self.scales_scores:
            vectors = scaled_logits(detector_logits(vectors, self.binary))
        return gate * self.alone(vectors) + (1 - gate) * self.context(features)

    def per_class_figures(self) -> dict[str, Tensor]:
        return {"gate": self.gate.detach().sigmoid()}


class PairwiseMlp(Classifier, key="pairwise_mlp"):
    """Equation 3: the sum over the other detections j of an MLP on (s_i, s_j, R_ij).

    The thesis always has 99 terms. With `pooling="mean"` the sum is divided by their true number,
    and a lone detection is scored with s_j and R_ij at 0, so that any image starts at the detector.
    "sum" divides by 99 throughout, as models that were saved without this setting did.

    The first layer splits into a term for each of the three, and the last commutes with the sum,
    so only the middle layer runs on every pair. Structured layers have carriers and free units.
    """

    images_at_once = 64

    def __init__(
        self,
        classes: int,
        hidden: Count,
        dropout: Share = 0.0,
        pooling: Literal["sum", "mean"] = "sum",
        layers: Layers = "plain",
    ) -> None:
        super().__init__(classes)
        if pooling not in ("sum", "mean"):
            raise InputError(f"pooling is 'sum' or 'mean', not {pooling!r}")
        inputs = 2 * classes + len(REGIONS)
        self.structured = layers == "structured"
        self.first, self.middle, self.last = (
            silent_linears(inputs, hidden, classes + 1)
            if self.structured
            else plain_linears(inputs, hidden, classes)
        )
        self.dropout, self.pooling = nn.Dropout(dropout), pooling

    def forward(self, batch: Batch) -> Tensor:
        vectors = batch.class_vectors(self.classes)
        context = vectors[:, :PAPERS_TOP]
        if not self.structured:
            return self._pooled(batch, vectors, context)
        pooled = self._pooled(batch, scaled_scores(vectors), scaled_context(context))
        return detector_logits(vectors) + pooled

    def _pooled(self, batch: Batch, vectors: Tensor, context: Tensor) -> Tensor:
        own, other, relation = self.first.weight.split([self.classes] * 2 + [len(REGIONS)], dim=1)
        own_terms = functional.linear(vectors, own, self.first.bias)  # (B, N, H)
        other_terms = functional.linear(context, other)  # (B, M, H)
        counted = is_context(batch.mask, PAPERS_TOP).float()

        def sum_over_pairs(positions: Tensor) -> tuple[Tensor]:
            rows = positions[0]
            found = one_hot_regions(batch.boxes[:, rows], batch.boxes[:, :PAPERS_TOP])
            pairs = functional.linear(found, relation) + own_terms[:, rows, None]  # (B, R, M, H)
            pairs += other_terms[:, None]
            return ((counted[:, rows, None] @ self._hidden(pairs))[:, :, 0],)

        positions = torch.arange(vectors.shape[1], device=vectors.device)[None]  # (1, N)
        (summed,) = in_blocks(sum_over_pairs, positions, dim=1)
        terms = counted.sum(2, keepdim=True)
        if self.pooling == "sum":
            logits = functional.linear(summed, self.last.weight) + terms * self.last.bias
            return logits / (PAPERS_TOP - 1)
        alone = self._hidden(own_terms.clone())
        return self.last(torch.where(terms > 0, summed / terms.clamp_min(1), alone))

    def _hidden(self, first_outputs: Tensor) -> Tensor:
        """The second hidden layer. Works in place on its input, which is large."""
        rows = self.dropout(first_outputs.relu_()).flatten(0, -2)
        return self.dropout(self.middle(rows).relu_()).view(first_outputs.shape)
