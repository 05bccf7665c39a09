"""Weights & Biases: logging runs, and the dashboard that compares them."""

import os

# wandb reads this when it is imported. The user's own setting stands.
os.environ.setdefault("WANDB_ERROR_REPORTING", "false")

from lightning_ctx.run.tracking.tracker import Tracker

__all__ = ["Tracker"]
