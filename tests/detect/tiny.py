"""Detectors with random weights, small enough to run many times, saved as users save theirs."""

import pytest
import torch

transformers = pytest.importorskip("transformers")

NAMES = ("cat", "dog", "owl")
QUERIES = 6
BY_SIDES = {"size": {"shortest_edge": 32, "longest_edge": 128}}
SQUARE = {"size": {"height": 128, "width": 128}}
# As Hugging Face's run_object_detection.py sets up the processor that it saves.
PADDED = {
    "size": {"max_height": 128, "max_width": 128},
    "do_pad": True,
    "pad_size": {"height": 128, "width": 128},
}


def _transformer():
    shape = {"layers": 2, "ffn_dim": 16, "attention_heads": 2}
    sizes = {f"{part}_{key}": shape[key] for part in ("encoder", "decoder") for key in shape}
    return {"d_model": 32, "num_queries": QUERIES, **sizes}


def _resnet(kind):
    stages = {"hidden_sizes": [8] * 4, "depths": [1] * 4, "out_indices": [2, 3, 4]}
    return transformers.AutoConfig.for_model(kind, embedding_size=8, **stages)


def _settings(kind):
    if kind == "yolos":
        sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
        return {"num_hidden_layers": 1, "num_detection_tokens": QUERIES, **sizes}
    if kind == "rt_detr":
        widths = {"encoder_in_channels": [8] * 3, "decoder_in_channels": [32] * 3}
        backbone = {"backbone_config": _resnet("rt_detr_resnet"), "encoder_hidden_dim": 32}
        return _transformer() | widths | backbone
    if kind == "rf_detr":
        sizes = {"hidden_size": 24, "num_attention_heads": 2, "num_hidden_layers": 2}
        patches = {"image_size": 128, "patch_size": 8, "num_windows": 2, "out_indices": [1, 2]}
        backbone = transformers.RfDetrDinov2Config(**sizes, **patches)
        decoder = {"d_model": 32, "decoder_layers": 1, "decoder_ffn_dim": 16}
        return {"backbone_config": backbone, "num_queries": QUERIES, "group_detr": 1, **decoder}
    levels = {"num_feature_levels": 3} if kind == "deformable_detr" else {}
    return _transformer() | levels | {"backbone_config": _resnet("resnet")}


def save_tiny(folder, kind, preprocessing, names=NAMES):
    """A model of one of transformers' types, with the processor that the library has for it."""
    if kind == "rf_detr":
        pytest.importorskip("torchvision")
    config = transformers.AutoConfig.for_model(
        kind, id2label=dict(enumerate(names)), **_settings(kind)
    )
    torch.manual_seed(0)
    model = transformers.AutoModelForObjectDetection.from_config(config)
    for weights in model.parameters():  # the usual start gives every query the same answer
        if weights.ndim > 1 and weights.numel():
            torch.nn.init.kaiming_normal_(weights, nonlinearity="linear")
    model.save_pretrained(folder)
    processor = type(model).__name__.replace("ForObjectDetection", "ImageProcessor")
    getattr(transformers, processor)(**preprocessing).save_pretrained(folder)
    return folder
