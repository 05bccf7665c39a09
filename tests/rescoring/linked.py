"""Models of several sources and of video, with random weights, and input for them."""

from dataclasses import replace

import numpy as np
import torch

from lightning_ctx import Rescorer
from lightning_ctx.core.geometry import to_corners
from lightning_ctx.linking.recognition import signature
from lightning_ctx.linking.sources import Fusion, Source
from lightning_ctx.networks import build_network
from lightning_ctx.rescoring.card import ModelCard
from lightning_ctx.rescoring.torch_model import TorchModel
from lightning_ctx.synthetic.detector import SimulatedDetector
from lightning_ctx.synthetic.scenes import CLASSES, make_scenes
from lightning_ctx.training.config import compose_config
from lightning_ctx.training.settings import with_members
from tests.rescoring.rescorers import THRESHOLDS

SIZE = (128, 128)


def linked_rescorer(slots, times=(), **fields):
    settings = with_members(compose_config("relation", []), slots, times)["model"]["network"]
    torch.manual_seed(0)
    network = build_network(len(CLASSES), **settings)
    for weights in network.parameters():
        torch.nn.init.normal_(weights, std=0.1)
    card = ModelCard.unguarded(settings, CLASSES, class_scores=False)
    blend = replace(card.blend, thresholds=THRESHOLDS, under_floor=0.5)
    card = replace(card, blend=blend, moved_blend=blend, thresholds=THRESHOLDS, **fields)
    return Rescorer(TorchModel(card, network))


def two_sources(images, seed):
    """The second is the less sure of itself, and its boxes lie a little off."""
    first = replace(SimulatedDetector().detect(make_scenes(images, seed)), class_scores=None)
    noise = np.random.default_rng(seed).uniform(0, 1, first.boxes.shape)
    return [first, replace(first, boxes=first.boxes + noise, scores=first.scores**3)]


def fusion_of(sources, names=("runs/val/a.json", "runs/val/b.json"), best=0):
    pairs = zip(names, sources, strict=True)
    described = (Source(name, rows.classes, signature=signature(rows)) for name, rows in pairs)
    return Fusion(tuple(described), best, iou=0.5)


def tables(rows, numbers=CLASSES.ids):
    """An N x 6 array for each image."""
    table = np.column_stack([to_corners(rows.boxes), rows.scores, np.array(numbers)[rows.label]])
    return [table[rows.image == image] for image in range(len(rows.images))]
