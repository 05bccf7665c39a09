"""Rescorers for the synthetic classes whose every option changes something, without a fit."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np

from lightning_ctx import Rescorer
from lightning_ctx.rescoring.torch_model import TorchModel
from lightning_ctx.synthetic.scenes import CLASSES
from tests.formats.models import save_random_model

THRESHOLDS = tuple(np.linspace(0.2, 0.6, len(CLASSES)).tolist())


def with_card(rescorer, **changes):
    return Rescorer(TorchModel(replace(rescorer.card, **changes), rescorer.model.network))


def random_rescorer(folder):
    rescorer = Rescorer.load(save_random_model(folder, CLASSES))
    blend = replace(rescorer.card.blend, thresholds=THRESHOLDS)
    return with_card(rescorer, blend=blend, moved_blend=blend)


def relabelling(rescorer):
    """A stand-in whose model gives every row the next class."""

    def rescore(detections, refine_boxes, relabel):
        return replace(detections, label=(detections.label + 1) % len(CLASSES))

    return Rescorer(SimpleNamespace(card=rescorer.card, rescore=rescore))
