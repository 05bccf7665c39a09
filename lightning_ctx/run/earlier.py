"""The checkpoint of an earlier run, given to be tested or trained on."""

import math
from pathlib import Path
from typing import Any

import msgspec
from omegaconf import OmegaConf

from lightning_ctx.core.errors import InputError
from lightning_ctx.core.run_files import SECOND_NAMES, decisive_settings
from lightning_ctx.core.settings import Config
from lightning_ctx.data.datamodule import DetectionData
from lightning_ctx.data.labelled import Linking
from lightning_ctx.data.seen import keys_of
from lightning_ctx.modules import RescoringModule
from lightning_ctx.modules.base import OTHER_LINKING
from lightning_ctx.run.folder import RunFolder
from lightning_ctx.training.checkpoint_files import check_fits, describe_run, read_checkpoint
from lightning_ctx.training.config import resolved
from lightning_ctx.training.trainer import build_trainer

RESTORED = ("recipe.learning_rate", "recipe.weight_decay", "recipe.schedule", "recipe.betas")
# For each network, the settings whose default was another once: that value, and today's.
_ANCHOR = {"model.loss.anchor": (0.0, 0.2), "recipe.anchor": (0.0, 0.2)}
CHANGED_DEFAULTS: dict[str, dict[str, tuple[Any, Any]]] = {
    "relation": {
        "model.network.neighbours": (8, 6),
        "model.loss.class_prior": (900.0, 2000.0),
        "recipe.learning_rate": (1e-2, 7e-3),
        "recipe.betas": (None, [0.8, 0.9]),
        "recipe.gradient_clip": (0.0, 0.3),
    },
    "mlp": _ANCHOR | {"recipe.learning_rate": (1e-3, 5e-3)},
    "gated_mlp": _ANCHOR | {"recipe.learning_rate": (1e-3, 5e-3)},
    "pairwise_mlp": _ANCHOR,
}


def earlier_checkpoint(config: Config) -> Path | None:
    given = config["checkpoint"] or config["ckpt_path"]
    if given is None:
        return None
    path = Path(given).expanduser()
    return RunFolder(path).checkpoint if path.is_dir() else path


def as_trained(config: Config, path: Path) -> Config:
    """The config as it was when the checkpoint was saved, where only defaults have changed since.

    Settings of the network that are newer than the checkpoint are left out: their defaults fit it.
    """
    saved = read_checkpoint(path)["lightning_ctx"]["config"]
    theirs, key = dict(decisive_settings(saved)), config["model"]["network"]["key"]
    if theirs["model.network.key"] != key:
        return config
    changed = OmegaConf.create(config)
    for name in config["model"]["network"].keys() - saved["model"]["network"].keys():
        del changed.model.network[name]
    for name, (former, default) in CHANGED_DEFAULTS.get(key, {}).items():
        if (theirs.get(name, former), OmegaConf.select(changed, name)) == (former, default):
            for each in {name, SECOND_NAMES.get(name, name)}:
                OmegaConf.update(changed, each, former)
    return resolved(changed, overrides=())


def check_earlier_run(
    path: Path, config: Config, module: RescoringModule, data: DetectionData
) -> None:
    """Check that it can serve this run, and tell the module which images it has seen."""
    checkpoint = read_checkpoint(path)
    check_fits(path, checkpoint, describe_run(config, module))
    linking = checkpoint.get("hyper_parameters", {}).get("linking") or {}
    if not msgspec.convert(linking, Linking).reads_like(data.linking):
        raise InputError(f"{path}: was trained on {OTHER_LINKING}")
    history = checkpoint["callbacks"]["History"]
    if not history["rows"]:
        raise InputError(f"{path}: was saved before the end of the first epoch")
    try:
        module.network.load_state_dict(history["chosen_weights"])
    except RuntimeError as error:
        raise InputError(f"{path}: its weights do not fit this network's code") from error

    if config["ckpt_path"] is not None:
        _check_same_optimizer(path, checkpoint["lightning_ctx"]["config"], config)
        if not _has_same_split(history, module, data):
            raise InputError(f"{path}: was validated on other images; give its own data settings")
    if "seen_images" in checkpoint:
        module.on_load_checkpoint(checkpoint)
    elif config["data"]["test_annotations"] or _has_same_split(history, module, data):
        module.note_seen(keys_of(*filter(None, (data.train, data.val))))
    else:
        raise InputError(
            f"{path}: is from release 0.1, which did not record the images that it trained on, "
            "and these data settings split the images otherwise. Give its own data settings, or "
            "new images as data.test_annotations and data.test_detections"
        )


def _check_same_optimizer(path: Path, saved: Config, config: Config) -> None:
    """Lightning restores the optimiser and its schedule, so new values would be ignored."""
    theirs = {"optimizer.name": "AdamW"} | dict(decisive_settings(saved))
    for name, value in decisive_settings(config):
        restored = name.startswith(("optimizer.", "scheduler.")) or name in RESTORED
        if restored and theirs.get(name) != value:
            raise InputError(f"{path}: goes on with {name}={theirs.get(name)}, not {value}")


def _has_same_split(history: dict[str, Any], module: RescoringModule, data: DetectionData) -> bool:
    """The detector's own figures on the validation images tell whether they are the same ones."""
    on_one_process = {"trainer": {"accelerator": "cpu", "devices": 1}, "callbacks": {}}
    (figures,) = build_trainer(on_one_process).validate(module, datamodule=data, verbose=False)
    saved: Config = next((row for row in history["rows"] if "val_detector/AP" in row), {})
    return all(
        math.isclose(figures.get(name, 0), saved.get(name) or 0, abs_tol=1e-6)
        for name in ("val_detector/AP", "val_detector/moLRP")
    )
