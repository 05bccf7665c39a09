"""Weights & Biases: logging runs, and the dashboard that compares them."""

import os

# wandb reads this when it is imported. The user's own setting stands.
os.environ.setdefault("WANDB_ERROR_REPORTING", "false")

VARIANT_ON_DATA = "variant_on_data"  # the key of a run's config that the dashboard groups by
STEP = "trainer/global_step"  # what `WandbLogger` calls the step
