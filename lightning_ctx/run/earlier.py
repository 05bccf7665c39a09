"""The checkpoint of an earlier run, given to be tested or trained on."""

import math
from pathlib import Path
from typing import Any

from lightning_ctx.core.errors import InputError
from lightning_ctx.core.settings import Config
from lightning_ctx.data.datamodule import DetectionData
from lightning_ctx.data.seen import keys_of
from lightning_ctx.modules import RescoringModule
from lightning_ctx.run.folder import RunFolder
from lightning_ctx.training.checkpoint_files import check_fits, describe_run, read_checkpoint
from lightning_ctx.training.trainer import build_trainer


def open_earlier_run(
    given: str, config: Config, module: RescoringModule, data: DetectionData
) -> Path:
    """Check that it can serve this run, and tell the module which images it has seen."""
    path = Path(given).expanduser()
    path = RunFolder(path).checkpoint if path.is_dir() else path
    checkpoint = read_checkpoint(path)
    check_fits(path, checkpoint, describe_run(config, module))
    history = checkpoint["callbacks"]["History"]
    if not history["rows"]:
        raise InputError(f"{path}: was saved before the end of the first epoch")
    try:
        module.network.load_state_dict(history["chosen_weights"])
    except RuntimeError as error:
        raise InputError(f"{path}: its weights do not fit this network's code") from error

    if "seen_images" in checkpoint:
        module.on_load_checkpoint(checkpoint)
    elif config["data"]["test_annotations"] or _has_same_split(history, config, module, data):
        module.note_seen(keys_of(*filter(None, (data.train, data.val))))
    else:
        raise InputError(
            f"{path}: is from release 0.1, which did not record the images that it trained on, "
            "and these data settings split the images otherwise. Give its own data settings, or "
            "new images as data.test_annotations and data.test_detections"
        )
    return path


def _has_same_split(
    history: dict[str, Any], config: Config, module: RescoringModule, data: DetectionData
) -> bool:
    """The detector's own figures on the validation images tell whether they are the same ones."""
    on_one_process = {"trainer": {"accelerator": "cpu", "devices": 1}, "callbacks": {}}
    (figures,) = build_trainer(on_one_process).validate(module, datamodule=data, verbose=False)
    saved = history["rows"][0]
    return all(
        math.isclose(figures.get(name, 0), saved[name] or 0, abs_tol=1e-6)
        for name in ("val_detector/AP", "val_detector/moLRP")
    )
