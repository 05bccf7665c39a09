"""A saved model: a folder with `model.json` and `weights.safetensors`. Loading runs no code."""

from dataclasses import replace
from hashlib import sha256
from pathlib import Path

import msgspec
import safetensors
import safetensors.torch

from lightning_ctx.core.errors import InputError
from lightning_ctx.core.outputs import atomic, write_atomic
from lightning_ctx.networks import Network, build_network
from lightning_ctx.rescoring.card import ModelCard, check_format, damaged  # noqa: F401

CARD_FILE, WEIGHTS_FILE = "model.json", "weights.safetensors"


def check_model_folder(folder: Path) -> None:
    """Saving replaces the folder, so it may hold nothing but an earlier model."""
    if folder.exists() and (
        folder.is_file() or {file.name for file in folder.iterdir()} - {CARD_FILE, WEIGHTS_FILE}
    ):
        raise InputError(f"{folder}: already exists and is not a saved model; choose another path")


def save_model(folder: Path, card: ModelCard, network: Network) -> None:
    check_model_folder(folder)
    tensors = {name: value.cpu().clone() for name, value in network.state_dict().items()}
    weights = safetensors.torch.save(tensors)
    card = replace(card, weights_sha256=sha256(weights).hexdigest())
    with atomic(folder) as draft:
        write_atomic(draft / WEIGHTS_FILE, weights)
        write_atomic(draft / CARD_FILE, msgspec.json.format(card.to_json()))


def load_model(folder: Path) -> tuple[ModelCard, Network]:
    if not (folder / CARD_FILE).is_file():
        raise InputError(f"{folder}: not a saved model, as it has no {CARD_FILE}")
    card = ModelCard.from_json((folder / CARD_FILE).read_bytes(), folder)
    weights = (folder / WEIGHTS_FILE).read_bytes()
    if card.weights_sha256 not in (None, sha256(weights).hexdigest()):
        raise damaged(folder, f"{WEIGHTS_FILE} is not the file that was saved with {CARD_FILE}")
    try:
        # Batches are float32, whatever torch's default type.
        network = build_network(len(card.classes), **card.network).float()
        network.load_state_dict(safetensors.torch.load(weights))
    except (safetensors.SafetensorError, RuntimeError, TypeError) as error:
        raise damaged(folder, error) from error
    if network.needs_labels:
        raise InputError(f"{folder}: this network reads the true labels, so it cannot rescore")
    return card, network.eval()
