"""A saved model at work. Nothing here imports Lightning, Hydra or W&B."""
