"""How a network is trained. experiments/config.yaml has the defaults and their meaning."""

import math
from dataclasses import dataclass
from typing import Literal

from lightning_ctx.core.settings import NonNegative, Positive, Settings, Share

WARM_UP_SHARE = 0.1


@dataclass(frozen=True)
class Recipe(Settings):
    epochs: Positive
    images_per_step: Positive
    fewest_steps: Positive
    learning_rate: NonNegative
    weight_decay: NonNegative
    schedule: Literal["one_cycle", "constant"]
    dropout: Share
    cut_share: Share
    most_rows: Positive

    def rate_factor(self, progress: float) -> float:
        """What multiplies the learning rate at this share of the way through training."""
        if self.schedule == "constant":
            return 1.0
        if progress < WARM_UP_SHARE:
            return 0.05 + 0.95 * progress / WARM_UP_SHARE
        return (1 + math.cos(math.pi * (progress - WARM_UP_SHARE) / (1 - WARM_UP_SHARE))) / 2
