"""How a network is trained: the `recipe` settings. Each model's YAML sets what suits it."""

from dataclasses import dataclass

from lightning_ctx.core.bounds import NonNegative, Positive, Share
from lightning_ctx.core.settings import Settings


@dataclass(frozen=True)
class Recipe(Settings):
    epochs: Positive = 12  # also called trainer.max_epochs
    learning_rate: NonNegative = 3e-3  # optimizer.lr
    weight_decay: NonNegative = 0.0  # optimizer.weight_decay
    betas: list[Share] | None = None  # of Adam and AdamW, unless `optimizer` gives its own
    gradient_clip: NonNegative = 0.0  # the longest gradient, or 0; the Trainer's own comes first
    schedule: str = "one_cycle"  # scheduler.name
    dropout: Share = 0.0  # of the thesis's networks
    anchor: NonNegative = 0.0  # of the thesis's loss, to the detector's logits
    images_per_step: Positive = 32  # over all processes
    fewest_steps: Positive = 1  # an epoch; a small set then gets smaller batches
    cut_share: Share = 0.0  # of training images that lose the rows under a random score
    most_rows: Positive = 300  # of one image in training, for networks that score every row
