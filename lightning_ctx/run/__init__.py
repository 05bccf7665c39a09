"""One experiment: its folder, its training, its results and its W&B run."""
