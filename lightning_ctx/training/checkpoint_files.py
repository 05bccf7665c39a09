"""Checkpoint files: written whole or not at all, and read without running any code."""

import io
import pickle
import zipfile
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning.plugins.io import TorchCheckpointIO

from lightning_ctx.core.errors import InputError
from lightning_ctx.core.outputs import write_atomic
from lightning_ctx.core.settings import Config
from lightning_ctx.modules import RescoringModule
from lightning_ctx.rescoring.card import check_format

FORMAT = 1
_DAMAGE = (zipfile.BadZipFile, pickle.UnpicklingError, RuntimeError, EOFError, LookupError)


def read_checkpoint(path: Path) -> dict[str, Any]:
    content = io.BytesIO(path.read_bytes())
    try:
        if zipfile.ZipFile(content).testzip():  # torch.load compares no checksums
            raise zipfile.BadZipFile
        content.seek(0)
        checkpoint = torch.load(content, "cpu", weights_only=True)
        found = checkpoint["lightning_ctx"]["format"]
    except (*_DAMAGE, TypeError, ValueError) as error:
        raise InputError(f"{path}: not a lightning-ctx checkpoint, or a damaged one") from error
    check_format(path, "checkpoint", found, FORMAT)
    return checkpoint


class CheckpointFiles(TorchCheckpointIO):
    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, *_: Any, **__: Any) -> None:
        content = io.BytesIO()
        torch.save(checkpoint, content)
        write_atomic(Path(path), content.getvalue())

    def load_checkpoint(self, path: Any, *_: Any, **__: Any) -> dict[str, Any]:
        return read_checkpoint(Path(path))


def describe_run(config: Config, module: RescoringModule) -> dict[str, Any]:
    """What a run's checkpoints say of their weights, under the key "lightning_ctx"."""
    return {
        "config": config,
        "classes": list(module.classes.names),
        "class_scores": module.hparams["class_scores"],
        "format": FORMAT,
    }


def check_fits(path: Path, checkpoint: dict[str, Any], ours: dict[str, Any]) -> None:
    """Refuse a checkpoint of another network or other classes. `ours` is from `describe_run`."""
    saved = checkpoint["lightning_ctx"]
    if (network := saved["config"]["model"]["network"]) != ours["config"]["model"]["network"]:
        name = saved["config"]["name"]
        raise InputError(f"{path}: holds another network, from the run {name!r}: {network}")
    if saved["classes"] != ours["classes"]:
        raise InputError(f"{path}: was trained on other classes")
    if saved["class_scores"] != ours["class_scores"]:
        had = "with" if saved["class_scores"] else "without"
        raise InputError(f"{path}: was trained {had} class vectors, unlike these detections")
