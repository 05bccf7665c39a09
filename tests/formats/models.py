"""A saved model for the commands to load. Its weights are random: no test here needs a gain."""

import torch

from lightning_ctx.networks import build_network
from lightning_ctx.rescoring.card import ModelCard
from lightning_ctx.rescoring.saved_model import save_model
from lightning_ctx.training.config import compose_config


def save_random_model(folder, classes, class_scores=False, seed=0):
    settings = compose_config("relation", [])["model"]["network"]
    torch.manual_seed(seed)
    network = build_network(len(classes), **settings)
    for weights in network.parameters():
        torch.nn.init.normal_(weights, std=0.1)
    save_model(folder, ModelCard.unguarded(settings, classes, class_scores), network)
    return folder
