"""The config, the Trainer and its processes."""
