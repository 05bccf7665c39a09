"""End DDP's process group before Python shuts down, which Lightning does for NCCL but not gloo.

A gloo thread that lets go of its last tensor during the shutdown aborts the process. Under torchrun
the other nodes then wait at the exit barrier for minutes.
"""

import atexit
import gc
from functools import cache

import torch


def leave_group() -> None:
    gc.collect()  # the threads live as long as any DDP wrapper that refers to the group
    if torch.distributed.is_initialized():
        torch.distributed.destroy_process_group()


@cache
def leave_group_at_exit() -> None:
    atexit.register(leave_group)
