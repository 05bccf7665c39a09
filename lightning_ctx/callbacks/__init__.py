"""Lightning callbacks: evaluation, history, progress and checkpoints."""
