"""The thesis's three-layer MLP, in two forms that both start at the detector's ranking.

Plain layers are dense, and learn every class by itself. Structured layers are the same MLP on
scaled inputs, with some weights fixed, tied or held at zero, so that a few thousand images will do.
"""

import math
from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from lightning_ctx.networks.logits import logit

Layers = Literal["plain", "structured"]

SLOPE, EVEN_SCORE = 12.0, 0.5  # plain layers start with a class's logit at SLOPE * (score - EVEN)
MARGIN = 1e-4  # an absent class starts at this probability, which is too low to be decoded
LOGIT_SPAN = math.log((1 + MARGIN) / MARGIN)  # the logits of 0 and 1 lie this far from zero
TIED_UNITS = 8  # for each class, in each hidden layer
OTHER_CLASSES_GAIN = 0.3  # their first weights are smaller, as many scores add up
# A box in any other region may be a duplicate, which the thesis's labels call right.
APART = ("upper", "lower", "middle")


def detector_logits(vectors: Tensor, binary: bool = False) -> Tensor:
    """(..., C) class scores give the logits (..., C + 1) that a softmax turns back into them.

    Background has what the classes leave of 1. With `binary`, they are for a sigmoid each.
    """
    if binary:
        return functional.pad(logit(vectors, MARGIN), (0, 1))
    background = (1 - vectors.sum(-1, keepdim=True)).clamp_min(0)
    return (torch.cat([vectors, background], dim=-1) + MARGIN).log()


def scaled_logits(logits: Tensor) -> Tensor:
    """From 0 for an absent class, so that few inputs are active, to at most 2."""
    return logits / LOGIT_SPAN + 1


def scaled_scores(vectors: Tensor) -> Tensor:
    """Of the detection itself."""
    return scaled_logits(logit(vectors, MARGIN))


def scaled_context(vectors: Tensor) -> Tensor:
    return vectors.sqrt()


@torch.no_grad()
def start_at_detector(*layers: nn.Linear) -> None:
    """Set the weights so that each class's logit follows its score, which the first inputs hold.

    From random weights, most of training goes into learning that for every class.
    """
    classes = layers[-1].out_features - 1
    for layer in layers:
        carrying = slice(None if layer is layers[-1] else classes)
        layer.weight[carrying], layer.bias[carrying] = 0, 0
        layer.weight.diagonal()[:classes] = SLOPE ** (1 / len(layers))
    layers[-1].bias[:classes] = -SLOPE * EVEN_SCORE


def plain_linears(inputs: int, hidden: int, classes: int) -> list[nn.Linear]:
    """Each hidden layer has a unit for each class, and `hidden` more."""
    width = classes + hidden
    layers = [nn.Linear(inputs, width), nn.Linear(width, width), nn.Linear(width, classes + 1)]
    start_at_detector(*layers)
    return layers


def silent_linears(inputs: int, hidden: int, outputs: int) -> list[nn.Linear]:
    """Three layers whose output starts at zero."""
    layers = [nn.Linear(inputs, hidden), nn.Linear(hidden, hidden), nn.Linear(hidden, outputs)]
    for weights in layers[-1].parameters():
        nn.init.zeros_(weights)
    return layers


def in_sequence(linears: Sequence[nn.Linear], dropout: float) -> nn.Sequential:
    first, middle, last = linears
    return nn.Sequential(
        first, nn.ReLU(), nn.Dropout(dropout), middle, nn.ReLU(), nn.Dropout(dropout), last
    )


def three_layers(
    layers: Layers, classes: int, regions: Sequence[str], hidden: int, dropout: float, binary: bool
) -> nn.Module:
    """From a class vector and these regions' summaries (..., (1 + R) * C), logits (..., C + 1)."""
    if layers == "structured":
        return StructuredLayers(classes, regions, hidden, dropout, binary)
    return in_sequence(plain_linears((1 + len(regions)) * classes, hidden, classes), dropout)


class StructuredLayers(nn.Module):
    """Each hidden layer has three blocks of units, which meet only in the output.

    - Carriers pass the detector's logits on, background's too. Their weights are fixed.
    - Tied units: each class has its own, and all classes share their weights. They read their
      class, and the sum of the others. Of their class they do not read regions with duplicates.
    - Free units read everything, and learn what is particular to a class or a pair of classes.
    """

    reads_own_class: Tensor  # (1 + R,) 1 or 0

    def __init__(
        self, classes: int, regions: Sequence[str], hidden: int, dropout: float, binary: bool
    ) -> None:
        super().__init__()
        self.classes, self.binary, blocks = classes, binary, 1 + len(regions)
        self.free = in_sequence(silent_linears(blocks * classes, hidden, classes + 1), dropout)
        self.own_class, self.middle, self.last = silent_linears(blocks, TIED_UNITS, 1)
        self.other_classes = nn.Linear(blocks, TIED_UNITS, bias=False)
        self.other_classes.weight.data *= OTHER_CLASSES_GAIN
        readable = [True, *(region in APART for region in regions)]
        self.register_buffer("reads_own_class", torch.tensor(readable).float(), persistent=False)

    def forward(self, features: Tensor) -> Tensor:
        vectors, summaries = features.tensor_split([self.classes], dim=-1)
        inputs = torch.cat([scaled_scores(vectors), scaled_context(summaries)], dim=-1)
        tied = self._tied(inputs.unflatten(-1, (-1, self.classes)).flatten(0, -3))
        tied = functional.pad(tied.view(vectors.shape), (0, 1))
        return detector_logits(vectors, self.binary) + tied + self.free(inputs)

    def _tied(self, inputs: Tensor) -> Tensor:
        """(M, 1 + R, C) gives (1, M * C). Units come first: there are too few to vectorise."""
        others = self.other_classes.weight
        own = self.own_class.weight * self.reads_own_class - others  # which `totals` has counted
        totals = functional.linear(inputs.sum(2), others, self.own_class.bias)  # (M, K)
        hidden = (own @ inputs.transpose(0, 1).flatten(1)).view(TIED_UNITS, -1, self.classes)
        hidden = (hidden + totals.T[..., None]).relu_().flatten(1)
        hidden = torch.addmm(self.middle.bias[:, None], self.middle.weight, hidden).relu_()
        return torch.addmm(self.last.bias[:, None], self.last.weight, hidden)
