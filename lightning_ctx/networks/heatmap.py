"""Bardool, Tuytelaars and Oramas, "A Context Aware Deep Learning Architecture for Object
Detection", 2019: detections become a heatmap for each class, and an FCN redraws the maps.
"""

import math
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from lightning_ctx.batch import Batch
from lightning_ctx.errors import InputError
from lightning_ctx.networks.base import PAPERS_TOP, Network, Prediction

FRAME = 128  # every image is stretched to the size of the paper's scenes
PRIOR_LOGIT = -5.0  # few cells hold an object
INPUT_GAIN = 4.0  # the maps are nearly empty, so unscaled they would barely move a layer


@dataclass
class Spots:
    """Each box's rectangle of one sigma either way of its centre, on a grid of G x G cells.

    All of it is separable: a profile along x and one along y, (B, N, 2, G).
    """

    edges: Tensor  # (B, N, 2, G + 1) the cells' edges in sigmas from the centre, cut at one
    sigmas: Tensor  # (B, N, 2, 1) in cells
    labels: Tensor  # (B, N)

    @classmethod
    def of(cls, corners: Tensor, labels: Tensor, sizes: Tensor, grid: int) -> "Spots":
        corners = (corners * (FRAME / sizes).repeat(1, 2)[:, None]).clamp(0, FRAME)[..., None]
        low, high = corners.chunk(2, dim=2)
        sigmas = ((high - low).clamp_min(1) / 2).sqrt()
        edges = torch.linspace(0, FRAME, grid + 1, device=corners.device)
        return cls(
            ((edges - (low + high) / 2) / sigmas).clamp(-1, 1), sigmas * grid / FRAME, labels
        )

    def rectangles(self) -> Tensor:
        """The share of each cell that the rectangle covers."""
        return self.edges.diff() * self.sigmas

    def gaussians(self) -> Tensor:
        """Each cell's mean of a Gaussian of height 1 that is cut to the rectangle."""
        return (self.edges / math.sqrt(2)).erf().diff() * (self.sigmas * math.sqrt(math.pi / 2))

    def paint(self, profiles: Tensor, weights: Tensor, classes: int) -> Tensor:
        """(B, C, G, G): for each class, the sum of its boxes' profiles times `weights` (B, N)."""
        across, down = profiles.unbind(2)
        spots = (down * weights[..., None])[..., None] * across[..., None, :]
        maps = spots.new_zeros(len(spots) * classes, *spots.shape[2:])
        maps.index_add_(0, self._map_numbers(classes), spots.flatten(0, 1))
        return maps.unflatten(0, (-1, classes))

    def means(self, maps: Tensor) -> Tensor:
        """(B, N) the contextual score: the mean of its class's map over each rectangle."""
        shares = self.rectangles()
        across, down = (shares / shares.sum(3, keepdim=True)).flatten(0, 1).unbind(1)
        own = maps.flatten(0, 1).index_select(0, self._map_numbers(maps.shape[1]))
        means = (own.mul_(across[:, None]).sum(2) * down).sum(1)
        return means.view_as(self.labels).clamp(0, 1)

    def _map_numbers(self, classes: int) -> Tensor:
        images = torch.arange(len(self.labels), device=self.labels.device)
        return (images[:, None] * classes + self.labels).flatten()


@dataclass
class Heatmaps:
    inputs: Tensor  # (B, C, G, G) from 0 to 1
    logits: Tensor  # (B, C, G, G)


def convolution(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    layer = nn.Conv2d(inputs, outputs, 2 + stride, stride, padding=1)
    nn.init.kaiming_uniform_(layer.weight, a=1.0)
    return nn.Sequential(layer, nn.ReLU(inplace=True))


class HeatmapFcn(Network, key="heatmap_fcn"):
    """Each of `widths` halves the maps; on the way up, every level is joined by its skip."""

    images_at_once = 32

    def __init__(self, classes: int, grid: int, widths: tuple[int, ...]) -> None:
        super().__init__(classes)
        if not widths or grid <= 0 or grid % 2 ** len(widths):
            raise InputError(f"a grid of {grid} cannot be halved once for each of widths={widths}")
        self.grid = grid
        self.stem = convolution(classes, widths[0], stride=2)
        self.place = nn.Conv2d(2, widths[0], 1, bias=False)
        self.down = nn.ModuleList(
            nn.Sequential(convolution(fine, coarse, stride=2), convolution(coarse, coarse))
            for fine, coarse in pairwise(widths)
        )
        self.scene = nn.Conv2d(widths[-1], widths[-1], 1)
        self.up = nn.ModuleList(nn.Conv2d(coarse, fine, 1) for fine, coarse in pairwise(widths))
        self.join = nn.ModuleList(convolution(fine, fine) for fine in widths[:-1])
        self.head = nn.ConvTranspose2d(widths[0], classes, 2, stride=2)
        self.input_skip = nn.Parameter(torch.full((classes,), -PRIOR_LOGIT))
        assert self.head.bias is not None
        nn.init.constant_(self.head.bias, PRIOR_LOGIT)

    def spots(self, batch: Batch, top: int | None = None) -> Spots:
        return Spots.of(batch.boxes[:, :top], batch.labels[:, :top], batch.sizes, self.grid)

    def input_maps(self, batch: Batch) -> Tensor:
        """The best 100 rows as Gaussians of their scores' height; each map's maximum is 1."""
        spots = self.spots(batch, PAPERS_TOP)
        maps = spots.paint(spots.gaussians(), batch.scores[:, :PAPERS_TOP], self.classes)
        return maps.div_(maps.amax((2, 3), keepdim=True).clamp_min(1e-12))

    def forward(self, batch: Batch) -> Heatmaps:
        maps = self.input_maps(batch)
        ramp = torch.linspace(-1, 1, self.grid // 2, device=maps.device)
        place = self.place(torch.stack(torch.meshgrid(ramp, ramp, indexing="ij"))[None])
        state = self.stem(maps.contiguous(memory_format=torch.channels_last)) * INPUT_GAIN + place
        skips = []
        for down in self.down:
            skips.append(state)
            state = down(state)
        state = state + self.scene(state.mean((2, 3), keepdim=True))
        for up, join in zip(self.up[::-1], self.join[::-1], strict=True):  # type: ignore[arg-type]
            state = join(functional.interpolate(up(state), scale_factor=2) + skips.pop())
        return Heatmaps(maps, (maps * self.input_skip[:, None, None]).add_(self.head(state)))

    def read(self, output: Heatmaps, batch: Batch) -> Prediction:
        return Prediction(self.spots(batch).means(output.logits.sigmoid()))
