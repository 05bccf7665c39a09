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
from lightning_ctx.core.bounds import Positive, Share
from lightning_ctx.core.errors import InputError
from lightning_ctx.networks.base import PAPERS_TOP, Network, Prediction

FRAME = 128  # every image is stretched to the size of the paper's scenes
PRIOR_LOGIT = -5.0  # few cells hold an object
USUAL_EXTENT = 0.2  # the share of a window of 6 x 6 cells that a spot fills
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
    def of(cls, corners: Tensor, labels: Tensor, sizes: Tensor, grid: int) -> Spots:
        corners = (corners * (FRAME / sizes).repeat(1, 2)[:, None]).clamp(0, FRAME)[..., None]
        low, high = corners.chunk(2, dim=2)
        sigmas = ((high - low).clamp_min(1) / 2).sqrt()
        edges = torch.linspace(0, FRAME, grid + 1, dtype=corners.dtype, device=corners.device)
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
        own_class = self.labels[..., None] == torch.arange(classes, device=self.labels.device)
        rows = across[..., None] * (own_class * weights[..., None])[:, :, None]  # (B, N, G, C)
        with torch.autocast(rows.device.type, enabled=False):
            maps = down.mT @ rows.flatten(2)
        return maps.unflatten(2, (-1, classes)).movedim(3, 1)  # channels last, as convolutions like

    def means(self, maps: Tensor) -> Tensor:
        """(B, N) the contextual score: the mean of its class's map over each rectangle."""
        shares = self.rectangles()
        across, down = (shares / shares.sum(3, keepdim=True)).unbind(2)
        images = torch.arange(len(maps), device=maps.device)[:, None]
        own = maps.contiguous()[images, self.labels]  # (B, N, G, G)
        return (own.mul_(across[:, :, None]).sum(3) * down).sum(2).clamp(0, 1)


@dataclass
class Heatmaps:
    inputs: Tensor  # (B, C, G, G) from 0 to 1
    logits: Tensor  # (B, C, G, G)


def spot_extents(maps: Tensor) -> Tensor:
    """(B, 2C, G / 2, G / 2): where each map has a spot, and that spot's log area.

    A spot's mass over its peak tells its box's size whatever its score. Convolutions alone are slow
    to learn such a ratio.
    """
    peaks = functional.max_pool2d(maps, 2)
    near_peak = functional.max_pool2d(peaks, 3, stride=1, padding=1).clamp_min_(1e-3)
    near_mass = functional.avg_pool2d(functional.avg_pool2d(maps, 2), 3, stride=1, padding=1)
    presence = peaks / near_peak
    size = (near_mass / near_peak).clamp_min_(1e-3).div_(USUAL_EXTENT).log_()
    return torch.cat([presence, presence * size * INPUT_GAIN], dim=1)


def convolution(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    layer = nn.Conv2d(inputs, outputs, 2 + stride, stride, padding=1)
    nn.init.kaiming_uniform_(layer.weight, a=1.0)
    return nn.Sequential(layer, nn.ReLU(inplace=True))


class HeatmapFcn(Network, key="heatmap_fcn"):
    """Each of `widths` halves the maps; on the way up, every level is joined by its skip."""

    images_at_once = 8  # with a thousand classes, one image has 16 MB of maps

    def __init__(
        self, classes: int, grid: Positive, widths: tuple[Positive, ...], flatten_scores: Share
    ) -> None:
        super().__init__(classes)
        if not widths or grid <= 0 or grid % 2 ** len(widths):
            raise InputError(f"a grid of {grid} cannot be halved once for each of widths={widths}")
        if not 0 <= flatten_scores <= 1:
            raise InputError(f"flatten_scores is from 0 to 1, not {flatten_scores}")
        self.grid, self.flatten_scores = grid, flatten_scores
        self.stem = convolution(classes, widths[0], stride=2)
        self.extent = nn.Conv2d(2 * classes, widths[0], 1, bias=False)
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
        heights = batch.scores[:, :PAPERS_TOP]
        if self.training:  # so that false boxes are often strong, and only context tells them apart
            power = 1 - self.flatten_scores * torch.rand_like(heights[:, :1])
            heights = heights**power * batch.mask[:, :PAPERS_TOP]
        maps = spots.paint(spots.gaussians(), heights, self.classes)
        return maps.div_(maps.amax((2, 3), keepdim=True).clamp_min(1e-12))

    def forward(self, batch: Batch) -> Heatmaps:
        maps = self.input_maps(batch)
        ramp = torch.linspace(-1, 1, self.grid // 2, dtype=maps.dtype, device=maps.device)
        place = self.place(torch.stack(torch.meshgrid(ramp, ramp, indexing="ij"))[None])
        state = self.stem(maps) * INPUT_GAIN + place + self.extent(spot_extents(maps))
        skips = []
        for down in self.down:
            skips.append(state)
            state = down(state)
        state = state + self.scene(state.mean((2, 3), keepdim=True))
        for up, join in zip(self.up[::-1], self.join[::-1], strict=True):
            state = join(functional.interpolate(up(state), scale_factor=2) + skips.pop())
        return Heatmaps(maps, (maps * self.input_skip[:, None, None]).add_(self.head(state)))

    def read(self, output: Heatmaps, batch: Batch) -> Prediction:
        return Prediction(self.spots(batch).means(output.logits.sigmoid()))
