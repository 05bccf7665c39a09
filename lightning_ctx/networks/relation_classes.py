"""How a box compares with the annotated objects of its class: in size, aspect ratio and height.

A few dozen objects tell what a class usually looks like, far fewer than a class embedding needs.
"""

import numpy as np
import torch
from torch import Tensor, nn

from lightning_ctx.core.detections import Annotations
from lightning_ctx.core.geometry import to_corners
from lightning_ctx.networks.relation_features import Features, Layout

TRAITS = 3
USUAL_SHAPE_FEATURES = 2 * TRAITS
PSEUDO_OBJECTS = 5.0  # of all classes, added to each, so that a rare one stays near the whole set
LEAST_SPREAD = 0.02
FAR = 3.0  # standard deviations, at which a deviation levels off
# Of the rows in training. An odd shape would explain most errors that context explains too, and
# leave little to learn context from.
HIDDEN_SHARE = 0.5


def traits(layout: Layout) -> Tensor:
    """(3, B, N): the log of the share of the image, the log aspect ratio, and the centre's y."""
    width, height = layout.extent.log().split(1)
    image_width, image_height = layout.image_sides[:2].split(1)
    _, top, _, bottom = layout.sides.split(1)
    log_share = (width + height - (image_width * image_height).log()) / 2
    return torch.cat([log_share, width - height, (top + bottom) / (2 * image_height)])


class UsualShapes(nn.Module):
    means: Tensor  # (3, C) of each trait
    spreads: Tensor  # (3, C) its standard deviation

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.register_buffer("means", torch.zeros(TRAITS, classes))
        self.register_buffer("spreads", torch.ones(TRAITS, classes))

    def adapt(self, annotations: Annotations) -> None:
        objects = annotations.take(~annotations.crowd)
        if not len(objects):
            return
        corners = torch.from_numpy(to_corners(objects.boxes))[:, None]  # an image for each
        sizes = torch.from_numpy(objects.images.sizes[objects.image].astype(np.float64))
        values = traits(Layout.of_boxes(corners, torch.ones_like(corners[..., 0]), sizes))[..., 0]
        labels = torch.from_numpy(objects.label.astype(np.int64))
        counts = labels.bincount(minlength=len(objects.classes)) + PSEUDO_OBJECTS

        def class_means(columns: Tensor, overall: Tensor) -> Tensor:
            pseudo = PSEUDO_OBJECTS * overall[:, None].expand_as(self.means)
            return pseudo.index_add(1, labels, columns) / counts

        means = class_means(values, values.mean(1))
        variances = class_means((values - means[:, labels]) ** 2, values.var(1, correction=0))
        self.means.copy_(means)
        self.spreads.copy_(variances.sqrt() + LEAST_SPREAD)

    def forward(self, layout: Layout, labels: Tensor) -> Features:
        """(k, B, N)"""
        deviations = (traits(layout) - self.means[:, labels]) / self.spreads[:, labels]
        signed = (deviations / FAR).tanh() * 2
        features = {"deviation_from_class": signed, "distance_from_class": signed.abs() * 2 - 1}
        if not self.training:
            return features
        shown = torch.rand_like(layout.score) > HIDDEN_SHARE
        return {name: values * shown for name, values in features.items()}
