"""What `relation` reads of a row's members, and how it weighs them for each side of the box.

Each slot has weights of its own, so the network learns how far to trust each source or each step
in time. Features are scaled as in `relation_features.py`, but come last: (B, N, M, k).
"""

import torch
from torch import Tensor, nn

from lightning_ctx.core.members import OFFSETS, PRESENT, SCORE
from lightning_ctx.networks.relation_features import LOGIT_SPREAD, Features

MEMBER_FEATURES, SIDES = 12, 4
OFFSET_SHARPNESS = 8.0  # members mostly lie within an eighth of a box
AGREEMENT_SHARPNESS = 4.0  # offsets that add up to a quarter of a box are already loose
SCORE_MARGIN = 1e-4  # keeps the logits of 0 and 1 within the others' range


def member_features(members: Tensor) -> Features:
    """All are 0 for an empty slot."""
    present, score = members[..., PRESENT, None], members[..., SCORE, None]
    offsets = members[..., OFFSETS]
    near_offsets = (offsets * OFFSET_SHARPNESS).tanh()
    logit = ((score + SCORE_MARGIN) / (1 - score + SCORE_MARGIN)).log()
    distance = offsets.abs().sum(-1, keepdim=True)
    return {
        "present": present,
        "score": score * 2,
        "logit": logit * present / LOGIT_SPREAD,
        "side_offsets": near_offsets,
        "side_distances": near_offsets.abs(),
        "agreement": (distance * -AGREEMENT_SHARPNESS).exp() * present * 2,
    }


class MemberLayers(nn.Module):
    def __init__(self, slots: int, width: int) -> None:
        super().__init__()
        self.read = nn.Linear(slots * MEMBER_FEATURES, width, bias=False)
        self.scene = nn.Linear(slots, width, bias=False)
        self.weigh = nn.Linear(width, slots * SIDES)
        for parameter in (*self.scene.parameters(), *self.weigh.parameters()):
            nn.init.zeros_(parameter)

    def forward(self, members: Tensor) -> Tensor:
        """(B, N, W) to add to each row's state."""
        features = torch.cat(list(member_features(members).values()), dim=-1)
        best_scores = members[..., SCORE].amax(1)  # tells when a source has nothing on an image
        return self.read(features.flatten(2)) + self.scene(best_scores)[:, None]

    def pull(self, state: Tensor, members: Tensor) -> Tensor:
        """(4, B, N) in box sizes. Weights are signed, so that a track can be extrapolated."""
        offsets = members[..., OFFSETS]
        return (self.weigh(state).float().view_as(offsets) * offsets).sum(2).movedim(-1, 0)
