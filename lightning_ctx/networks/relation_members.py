"""What `relation` reads of a row's members, and how it weighs them for each side of the box.

Each slot has weights of its own, so the network learns how far to trust each source or each step
in time. Features are scaled as in `relation_features.py`, but come last: (B, N, M, k).
"""

import torch
from torch import Tensor, nn

from lightning_ctx.core.members import OFFSETS, PRESENT, SCORE
from lightning_ctx.networks.logits import logit
from lightning_ctx.networks.relation_features import LOGIT_SPREAD, Features

MEMBER_FEATURES, SIDES = 12, 4
OFFSET_SHARPNESS = 8.0  # members mostly lie within an eighth of a box
AGREEMENT_SHARPNESS = 4.0  # offsets that add up to a quarter of a box are already loose
SCORE_MARGIN = 1e-4  # keeps the logits of 0 and 1 within the others' range
LONGEST_PULL = 0.25  # in box sizes: a member that is farther off is likely a wrong link
VELOCITY_MEMORY = 2.0  # frames over which a member's say in the velocity falls to 1 / e
VELOCITY_RIDGE = 0.05  # gives a row without members no velocity


def without_motion(members: Tensor, times: Tensor) -> tuple[Tensor, Tensor]:
    """A track's velocity (B, N, 1, 4), and its members' offsets from a path at that velocity.

    What is left of the offsets is the detector's jitter, which the members can average away
    however fast the object moves. `times` (M, 1) are the slots' frames less the row's.
    """
    present, offsets = members[..., PRESENT, None], members[..., OFFSETS]
    weights = present * (times.abs() / -VELOCITY_MEMORY).exp()
    total = weights.sum(2, keepdim=True).clamp_min(1e-6)
    centred = times - (weights * times).sum(2, keepdim=True) / total
    spread = (weights * centred.square()).sum(2, keepdim=True) + VELOCITY_RIDGE
    velocity = (weights * centred * offsets).sum(2, keepdim=True) / spread  # by least squares
    return velocity, (offsets - velocity * times) * present


def member_features(members: Tensor, offsets: Tensor) -> Features:
    """All are 0 for an empty slot."""
    present, score = members[..., PRESENT, None], members[..., SCORE, None]
    near_offsets = (offsets * OFFSET_SHARPNESS).tanh()
    distance = offsets.abs().sum(-1, keepdim=True)
    return {
        "present": present,
        "score": score * 2,
        "logit": logit(score, SCORE_MARGIN) * present / LOGIT_SPREAD,
        "side_offsets": near_offsets,
        "side_distances": near_offsets.abs(),
        "agreement": (distance * -AGREEMENT_SHARPNESS).exp() * present * 2,
    }


class MemberLayers(nn.Module):
    """`times` are given for video, whose first slot is the row's own frame."""

    times: Tensor | None

    def __init__(self, slots: int, width: int, times: tuple[int, ...]) -> None:
        super().__init__()
        self.read = nn.Linear(slots * MEMBER_FEATURES, width, bias=False)
        self.scene = nn.Linear(slots, width, bias=False)
        self.weigh = nn.Linear(width, slots * SIDES)
        for parameter in (*self.scene.parameters(), *self.weigh.parameters()):
            nn.init.zeros_(parameter)
        column = torch.tensor(times).float()[:, None] if times else None
        self.register_buffer("times", column, persistent=False)

    def forward(self, members: Tensor) -> tuple[Tensor, Tensor]:
        """What to add to each row's state (B, N, W), and each member's pull (B, N, M, 4)."""
        offsets = shown = members[..., OFFSETS]
        if self.times is not None:
            velocity, offsets = without_motion(members, self.times)
            shown = torch.cat([velocity, offsets[:, :, 1:]], dim=2)  # a row's own offsets are 0
        features = torch.cat(list(member_features(members, shown).values()), dim=-1)
        best_scores = members[..., SCORE].amax(1)  # tells when a source has nothing on an image
        state = self.read(features.flatten(2)) + self.scene(best_scores)[:, None]
        return state, LONGEST_PULL * (offsets / LONGEST_PULL).tanh()

    def steps(self, state: Tensor, pulls: Tensor) -> Tensor:
        """(4, B, N) in box sizes: the pulls, with a signed weight for each member and side."""
        return (self.weigh(state).float().view_as(pulls) * pulls).sum(2).movedim(-1, 0)
