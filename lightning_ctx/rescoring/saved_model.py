"""A saved model: a folder with `model.json` and `weights.safetensors`. Loading runs no code."""

from dataclasses import replace
from hashlib import sha256
from pathlib import Path

import msgspec
import safetensors
import safetensors.torch
import torch

from lightning_ctx.core.errors import InputError
from lightning_ctx.core.outputs import atomic, check_writable, folder_contents
from lightning_ctx.networks import Network, build_network
from lightning_ctx.rescoring.card import ModelCard, damaged

CARD_FILE, WEIGHTS_FILE = "model.json", "weights.safetensors"


def check_model_folder(folder: Path) -> None:
    """Saving replaces the folder, so it may hold nothing but an earlier model."""
    check_writable(folder, folder=True)
    found = folder_contents(folder) if folder.exists() else []
    if {file.name for file in found} - {CARD_FILE, WEIGHTS_FILE}:
        raise InputError(f"{folder}: already exists and is not a saved model; choose another path")


def save_model(folder: Path, card: ModelCard, network: Network) -> None:
    check_model_folder(folder)
    tensors = {name: value.cpu().clone() for name, value in network.state_dict().items()}
    weights = safetensors.torch.save(tensors)
    card = replace(card, weights_sha256=sha256(weights).hexdigest())
    with atomic(folder) as draft:
        draft.mkdir()
        (draft / WEIGHTS_FILE).write_bytes(weights)
        (draft / CARD_FILE).write_bytes(msgspec.json.format(card.to_json()))


def load_model(folder: Path) -> tuple[ModelCard, Network]:
    if not (folder / CARD_FILE).is_file():
        raise InputError(f"{folder}: not a saved model, as it has no {CARD_FILE}")
    card = ModelCard.from_json((folder / CARD_FILE).read_bytes(), folder)
    weights = (folder / WEIGHTS_FILE).read_bytes()
    if card.weights_sha256 not in (None, sha256(weights).hexdigest()):
        raise damaged(folder, f"{WEIGHTS_FILE} is not the file that was saved with {CARD_FILE}")
    try:
        with torch.random.fork_rng(devices=[]):  # building a network draws its first weights
            network = build_network(len(card.classes), **card.network)
        network.load_state_dict(safetensors.torch.load(weights))
    except (safetensors.SafetensorError, RuntimeError, TypeError) as error:
        raise damaged(folder, error) from error
    if network.needs_labels:
        raise InputError(f"{folder}: this network reads the true labels, so it cannot rescore")
    return card, network.eval()
