"""Start and end one job's processes, so that a sweep can run many jobs under DDP."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from pytorch_lightning import Trainer


@contextmanager
def processes(trainer: Trainer) -> Iterator[None]:
    """Join the processes before `Trainer.fit` would, so that they can agree on a run folder."""
    strategy, environment, threads = trainer.strategy, dict(os.environ), torch.get_num_threads()
    if strategy.launcher is None:
        yield
        return
    launches = not strategy.cluster_environment.creates_processes_externally  # type: ignore[attr-defined]
    try:
        strategy.launcher.launch(lambda: None, trainer=trainer)
        strategy.setup_environment()
        yield
        torch.distributed.destroy_process_group()
        for child in getattr(strategy.launcher, "procs", []):
            child.wait()
    finally:
        if launches:  # Lightning left its rank variables, which would mislead the next job
            os.environ.clear()
            os.environ.update(environment)
            torch.set_num_threads(threads)
