"""A saved model for the commands to load. Its weights are random: no test here needs a gain."""

from dataclasses import replace

import torch

from lightning_ctx.networks import build_network
from lightning_ctx.rescoring.card import ModelCard
from lightning_ctx.rescoring.saved_model import save_model
from lightning_ctx.training.config import compose_config


def save_random_model(folder, classes, class_scores=False, seed=0, members=0, **card_fields):
    settings = compose_config("relation", [])["model"]["network"]
    settings |= {"members": members} if members else {}
    torch.manual_seed(seed)
    network = build_network(len(classes), **settings)
    for weights in network.parameters():
        torch.nn.init.normal_(weights, std=0.1)
    card = replace(ModelCard.unguarded(settings, classes, class_scores), **card_fields)
    save_model(folder, card, network)
    return folder
