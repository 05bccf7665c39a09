"""Pato, Negrinho and Aguiar, "Seeing without Looking", CVPR 2020: the published peer."""

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from lightning_ctx.batch import Batch
from lightning_ctx.core.bounds import Positive, Share
from lightning_ctx.networks.base import Network, Prediction


class Recurrent(Network, key="recurrent"):
    """A bidirectional GRU over the detections, then self-attention. Gives scores (B, N)."""

    def __init__(
        self, classes: int, width: Positive, layers: Positive, head_width: Positive, shuffle: Share
    ) -> None:
        super().__init__(classes)
        self.shuffle = shuffle  # the share of training images read in random order
        self.gru = nn.GRU(classes + 5, width, layers, batch_first=True, bidirectional=True)
        self.head = nn.Sequential(
            nn.Linear(4 * width, head_width), nn.ReLU(), nn.Linear(head_width, 1)
        )

    def forward(self, batch: Batch) -> Tensor:
        corners = batch.boxes / batch.sizes.repeat(1, 2)[:, None]
        boxes = torch.cat([corners[..., :2], corners[..., 2:] - corners[..., :2]], dim=2)
        one_hot = functional.one_hot(batch.labels, self.classes)
        inputs = torch.cat([batch.scores[..., None], one_hot, boxes], dim=2)
        order = self._reading_order(batch.mask)
        inputs = inputs.gather(1, order[..., None].expand_as(inputs))

        # Sorted on each side by itself: packing unsorted lengths would wait for the device.
        lengths = sorted(batch.lengths.clip(min=1).tolist(), reverse=True)
        longest_first = batch.mask.sum(1).argsort(descending=True)
        packed = pack_padded_sequence(inputs[longest_first], lengths, batch_first=True)
        states, _ = pad_packed_sequence(self.gru(packed)[0], batch_first=True)
        states = states[longest_first.argsort()]
        visible = batch.mask | ~batch.mask[:, :1]  # an empty image attends to its padding
        one_head = states[:, None]  # with an axis of heads, torch never holds all N x N weights
        attended = functional.scaled_dot_product_attention(
            one_head, one_head, one_head, visible[:, None, None]
        )[:, 0]
        scores = self.head(torch.cat([states, attended], dim=2))[..., 0].float().sigmoid()
        return torch.zeros_like(scores).scatter(1, order, scores)

    def _reading_order(self, mask: Tensor) -> Tensor:
        position = torch.arange(mask.shape[1], device=mask.device).expand(mask.shape)
        if not self.training:
            return position
        shuffled = mask & (torch.rand(len(mask), 1, device=mask.device) < self.shuffle)
        return torch.where(
            shuffled, -torch.rand(mask.shape, device=mask.device), position
        ).argsort()

    def read(self, output: Tensor, batch: Batch) -> Prediction:
        return Prediction(output)
