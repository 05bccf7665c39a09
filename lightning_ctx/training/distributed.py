"""Start and end one job's processes, so that a sweep can run many jobs under DDP."""

from __future__ import annotations

import json
import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from lightning_ctx.core.errors import InputError
from lightning_ctx.core.settings import Config

if TYPE_CHECKING:  # a child must watch its parent before it spends seconds on imports
    from pytorch_lightning import Trainer

JOB_VARIABLE = "LIGHTNING_CTX_JOB"


def inherited_job() -> Config | None:
    """The config of a process that `processes` started. Its command line may be a whole sweep."""
    if JOB_VARIABLE not in os.environ:
        return None
    parent, config = json.loads(os.environ[JOB_VARIABLE])
    threading.Thread(target=_end_with, args=[parent], daemon=True).start()
    return config


def _end_with(parent: int) -> None:
    """An orphan would hold its GPU until the process group timed out, half an hour later."""
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)


def check_launch(trainer: Trainer) -> None:
    started = int(os.environ["WORLD_SIZE"]) if "TORCHELASTIC_RUN_ID" in os.environ else 1
    if started > trainer.world_size == 1:
        raise InputError("torchrun started several processes, which need trainer=ddp")


@contextmanager
def processes(trainer: Trainer, config: Config) -> Iterator[None]:
    """Join the processes before `Trainer.fit` would, so that they can agree on a run folder."""
    import torch

    from lightning_ctx.callbacks.process_group import leave_group, leave_group_at_exit

    strategy: Any = trainer.strategy
    if strategy.launcher is None:
        yield
        return
    if strategy.cluster_environment.creates_processes_externally:
        # The group stays for a sweep's next job: a second one would read the first one's addresses.
        leave_group_at_exit()
        _join(trainer)
        yield
        return

    environment, threads = dict(os.environ), torch.get_num_threads()
    os.environ[JOB_VARIABLE] = json.dumps([os.getpid(), config])
    if trainer.num_nodes == 1 and sys.platform == "linux":
        os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    try:
        _join(trainer)
        yield
        leave_group()
        for child in strategy.launcher.procs:
            child.wait()
    finally:
        # Lightning watches this list, and kills this process too when a child in it has failed.
        while strategy.launcher.procs:
            child = strategy.launcher.procs.pop()
            child.kill()
            child.wait()
        os.environ.clear()  # of Lightning's rank variables, which would mislead the next job
        os.environ.update(environment)
        torch.set_num_threads(threads)


def _join(trainer: Trainer) -> None:
    assert trainer.strategy.launcher is not None
    trainer.strategy.launcher.launch(lambda: None, trainer=trainer)
    trainer.strategy.setup_environment()
