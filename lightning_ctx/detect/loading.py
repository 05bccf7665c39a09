"""Load a detector and its image processor with transformers, running none of their own code."""

from typing import Any

import torch

from lightning_ctx.core.detections import Classes
from lightning_ctx.core.errors import InputError
from lightning_ctx.formats.numbering import COCO_IDS

INSTALL = "detect needs its extra: pip install '.[detect]' in the checkout"


def load(name: str) -> tuple[Any, Any]:
    """The processor and the model, from the hub or a folder."""
    try:
        import transformers
    except ImportError:
        raise InputError(INSTALL) from None
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        model, report = transformers.AutoModelForObjectDetection.from_pretrained(
            name,
            dtype=torch.float32,
            use_safetensors=True,
            trust_remote_code=False,
            output_loading_info=True,
        )
        processor = transformers.AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
    except (OSError, ValueError, ImportError) as error:
        cause = str(error).strip().partition("\n")[0]
        if any(f" {library}" in str(error).lower() for library in ("timm", "torchvision")):
            cause = f"{cause.partition('. ')[0]}; {INSTALL}"
        raise InputError(f"{name}: cannot be loaded as an object detector: {cause}") from None
    if missing := sorted(report["missing_keys"]):
        raise InputError(f"{name}: lacks {len(missing)} weights, such as {missing[0]}")
    if not hasattr(model.config, "num_queries") and model.config.model_type != "yolos":
        raise InputError(f"{name}: does not predict a set of boxes, as the DETR family does")
    return processor, model.eval()


def trained_classes(names: dict[int, str]) -> Classes:
    # COCO models have an output for each id up to 90, and eleven were never trained.
    coco = len(names) == 91 and (names[1], names[90]) == ("person", "toothbrush")
    ids = COCO_IDS if coco else tuple(id for id in sorted(names) if names[id] != "N/A")
    return Classes(ids, tuple(names[id] for id in ids), (None,) * len(ids))
