"""A saved model: a folder with `model.json` and `weights.safetensors`. Loading runs no code."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import safetensors
import safetensors.torch

from lightning_ctx.core.detections import Classes
from lightning_ctx.core.errors import InputError
from lightning_ctx.core.outputs import atomic, write_atomic
from lightning_ctx.networks import Network, build_network
from lightning_ctx.rescoring.blend import Blend

FORMAT = 1
CARD_FILE, WEIGHTS_FILE = "model.json", "weights.safetensors"


@dataclass(frozen=True)
class ModelCard:
    network: dict[str, Any]  # its key and settings
    classes: Classes
    class_scores: bool  # whether the network was trained on class vectors, and so needs them
    blend: Blend | None  # None keeps the detector's scores
    moved_blend: Blend | None  # None keeps the detector's boxes
    simulated: bool = False
    measured: dict[str, Any] | None = None  # what `fit` measured on held-out images

    def __post_init__(self) -> None:
        for blend in filter(None, (self.blend, self.moved_blend)):
            if {len(column) for column in vars(blend).values()} != {len(self.classes)}:
                raise ValueError("a blend needs a value for each class")


def check_format(path: Path, kind: str, found: Any, known: int) -> None:
    if found != known:
        raise InputError(
            f"{path}: {kind} format {found!r} is unknown; this lightning-ctx reads format {known}. "
            "If a newer release wrote it, upgrade."
        )


def check_model_folder(folder: Path) -> None:
    """Saving replaces the folder, so it may hold nothing but an earlier model."""
    if folder.exists() and (
        folder.is_file() or {file.name for file in folder.iterdir()} - {CARD_FILE, WEIGHTS_FILE}
    ):
        raise InputError(f"{folder}: already exists and is not a saved model; choose another path")


def save_model(folder: Path, card: ModelCard, network: Network) -> None:
    check_model_folder(folder)
    weights = {name: value.cpu().clone() for name, value in network.state_dict().items()}
    content = msgspec.json.encode({"format": FORMAT, **msgspec.to_builtins(card)})
    with atomic(folder) as draft:
        write_atomic(draft / WEIGHTS_FILE, safetensors.torch.save(weights))
        write_atomic(draft / CARD_FILE, msgspec.json.format(content))


def load_model(folder: Path) -> tuple[ModelCard, Network]:
    path = folder / CARD_FILE
    if not path.is_file():
        raise InputError(f"{folder}: not a saved model, as it has no {CARD_FILE}")
    try:
        content = msgspec.json.decode(path.read_bytes(), type=dict)
        check_format(path, "model", content.get("format"), FORMAT)
        card = msgspec.convert(content, ModelCard)
        network = build_network(len(card.classes), **card.network)
        network.load_state_dict(safetensors.torch.load((folder / WEIGHTS_FILE).read_bytes()))
    except (msgspec.DecodeError, safetensors.SafetensorError, RuntimeError, TypeError) as error:
        cause = " ".join(str(error).split())[:200]
        raise InputError(f"{folder}: the saved model is damaged: {cause}") from error
    if network.needs_labels:
        raise InputError(f"{folder}: this network reads the true labels, so it cannot rescore")
    return card, network.eval()
