"""A file that `export` wrote, run by ONNX Runtime. Nothing here imports torch."""

import os
from dataclasses import replace
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np

from lightning_ctx.core.detections import Array, Classes, Detections
from lightning_ctx.core.errors import InputError
from lightning_ctx.core.geometry import from_corners, to_corners
from lightning_ctx.formats.numbering import live_numbers
from lightning_ctx.rescoring.card import ModelCard, damaged

INPUTS = ("boxes", "scores", "labels", "image_size")
OUTPUTS = ("new_scores", "new_boxes", "keep")
CARD_KEY, REFINES_KEY, CHECKSUM_KEY = (
    "lightning_ctx.card",
    "lightning_ctx.refine_boxes",
    "lightning_ctx.sha256",
)
BLANK_CHECKSUM = "0" * 64  # stands in the checksum's place while the file is hashed
FIRST_SPARE_LABEL = 1 << 62  # for classes that only files name: no detector counts this far


def graph_labels(classes: Classes) -> Array:
    """(C,) the number by which the graph knows each class."""
    numbers = np.array(live_numbers(classes), np.int64)
    return np.where(numbers >= 0, numbers, FIRST_SPARE_LABEL + np.arange(len(numbers)))


def import_runtime() -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # by default, it reports usage to its maker
    try:
        import onnxruntime
    except ImportError as error:
        raise InputError("an .onnx model needs ONNX Runtime: pip install onnxruntime") from error
    return onnxruntime


class ExportedModel:
    """The counterpart of `TorchModel` for an .onnx file. It runs on one CPU thread.

    Example:
        model = ExportedModel.load(Path("model.onnx"))
        rescored = model.rescore(detections)
        keep = model.card.keep(rescored)
    """

    def __init__(self, content: bytes, source: Path) -> None:
        """`source` is the file to name in an error."""
        if CARD_KEY.encode() not in content:
            raise InputError(
                f"{source}: not a file that `lightning-ctx export` wrote, or a cut-off one"
            )
        self.content, self.source = content, source
        self.session = _start_session(content, source)
        metadata = self.session.get_modelmeta().custom_metadata_map
        self.card = ModelCard.from_json(metadata.get(CARD_KEY, ""), source)
        checksum = metadata.get(CHECKSUM_KEY) or BLANK_CHECKSUM
        if (
            checksum
            != sha256(content.replace(checksum.encode(), BLANK_CHECKSUM.encode())).hexdigest()
        ):
            raise damaged(source, "it has changed since `export` wrote it")
        self.refines_boxes = metadata.get(REFINES_KEY) == "true"
        self._labels = graph_labels(self.card.classes)

    @classmethod
    def load(cls, path: Path) -> ExportedModel:
        return cls(path.read_bytes(), path)

    def run(self, boxes: Array, scores: Array, labels: Array, image_size: Array) -> list[Array]:
        """The bare graph, on one image: `new_scores`, `new_boxes` and `keep`."""
        inputs = dict(zip(INPUTS, (boxes, scores, labels, image_size), strict=True))
        return self.session.run(OUTPUTS, inputs)

    def rescore(
        self, detections: Detections, refine_boxes: bool = False, relabel: bool = False
    ) -> Detections:
        self._check_options(refine_boxes, relabel)
        if self.card.blend_for(refine_boxes) is None or not len(detections):
            return detections
        corners = to_corners(detections.boxes).astype(np.float32)
        scores, labels = detections.scores.astype(np.float32), self._labels[detections.label]
        sizes = detections.images.sizes[:, ::-1].astype(np.float32)
        if len(sizes) == 1:  # a live call, which needs no grouping
            new_scores, new_corners, _ = self.run(corners, scores, labels, sizes[0])
        else:
            new_scores, new_corners = np.empty_like(scores), np.empty_like(corners)
            by_image = np.argsort(detections.image, kind="stable")
            for size, rows in zip(
                sizes, np.split(by_image, detections.counts().cumsum()[:-1]), strict=True
            ):
                if len(rows):
                    new_scores[rows], new_corners[rows], _ = self.run(
                        corners[rows], scores[rows], labels[rows], size
                    )

        # What the graph left as it was keeps the digits that float32 lacks.
        changed = {"scores": np.where(new_scores == scores, detections.scores, new_scores)}
        if self.refines_boxes:
            changed["boxes"] = detections.boxes + from_corners(new_corners - corners)
        return replace(detections, **changed)  # type: ignore[arg-type]

    def _check_options(self, refine_boxes: bool, relabel: bool) -> None:
        """Moved boxes have scores of their own, so a file gives either those or the others."""
        if relabel:
            raise InputError(f"{self.source}: an exported model cannot change labels")
        if self.card.moved_blend is not None and bool(refine_boxes) != self.refines_boxes:
            was, otherwise = ("with", "without") if self.refines_boxes else ("without", "with")
            raise InputError(
                f"{self.source}: was exported {was} --refine-boxes; rescore {was} it too "
                f"(refine_boxes={self.refines_boxes}), or export the model {otherwise} it"
            )


def _start_session(content: bytes, source: Path) -> Any:
    runtime = import_runtime()
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1  # the operators are too small to share out
    options.enable_mem_reuse = False  # planning for it costs more than it saves on small tensors
    options.log_severity_level = 4  # faults come as exceptions, and need no log line too
    # A file may name other files to read tensors from. Nothing lies under this folder.
    options.add_session_config_entry(
        "session.model_external_initializers_file_folder_path", os.devnull
    )
    try:
        return runtime.InferenceSession(
            content,
            options,
            ["CPUExecutionProvider"],
            enable_fallback=False,
            read_config_from_model=False,
        )
    except Exception as error:  # the runtime's errors share no narrower class
        raise damaged(source, error) from error
