"""From a saved model to one ONNX file: trace the torch code, tidy the graph and check it."""

import io
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir
import torch
from onnxscript import opset18 as op

from lightning_ctx.core.detections import Classes, Detections, Images
from lightning_ctx.core.errors import InputError
from lightning_ctx.core.geometry import from_corners
from lightning_ctx.networks.blocks import ROWS_PER_BLOCK
from lightning_ctx.rescoring.export_graph import ClassLookup, ImageGraph
from lightning_ctx.rescoring.exported_model import (
    BLANK_CHECKSUM,
    CARD_KEY,
    CHECKSUM_KEY,
    INPUTS,
    OUTPUTS,
    REFINES_KEY,
    ExportedModel,
)
from lightning_ctx.rescoring.saved_model import load_model
from lightning_ctx.rescoring.torch_model import TorchModel

TRACED_ROWS = 3 * ROWS_PER_BLOCK + 5  # torch would take a size of 1, in rows or blocks, as fixed
CHECKED_ROWS = (1, 2, 7, 40, 100, ROWS_PER_BLOCK + 9)
CHECKED_IMAGE = (640.0, 480.0)
# Far above float32's rounding, so that only a wrong graph is refused.
SCORE_TOLERANCE, PIXEL_TOLERANCE = 1e-4, 1e-2
LABEL_FAULT = "a_label_is_not_among_the_models_classes"  # runtimes name the node that fails


def export_model(folder: Path, refine_boxes: bool = False) -> ExportedModel:
    """A saved model as ONNX, once that has given torch's results. Its `content` is the file."""
    card, network = load_model(folder)
    if card.fusion or card.video:
        needs = "several sources" if card.fusion else "the neighbouring frames"
        raise InputError(f"{folder}: cannot be exported: it reads {needs}, and the file one image")
    refusal = f"{folder}: the network {card.network['key']!r} cannot be exported"
    if card.class_scores and card.blend_for(refine_boxes) is not None:
        raise InputError(f"{refusal}: it reads class vectors, and the file takes one score a box")
    refine_boxes = refine_boxes and card.moved_blend is not None
    try:
        model = _trace(ImageGraph(card, network, refine_boxes))
        _tidy(model)
        model.metadata_props[CARD_KEY] = card.to_json().decode()
        model.metadata_props[REFINES_KEY] = "true" if refine_boxes else "false"
        exported = ExportedModel(_with_checksum(model), folder)
        scores, pixels = _differences(exported, TorchModel(card, network))
    except Exception as error:  # torch, the runtime and a network's own code share no other class
        cause = f"it does not trace to a graph for any number of rows ({type(error).__name__})"
        raise InputError(f"{refusal}: {cause}") from error
    if not (scores <= SCORE_TOLERANCE and pixels <= PIXEL_TOLERANCE):
        raise InputError(
            f"{refusal}: its graph differs from torch by {scores:.2g} in scores "
            f"and by {pixels:.2g} pixels"
        )
    return exported


def _stable_sort(self: Any, stable: bool = True, dim: int = -1, descending: bool = False) -> Any:
    """torch's exporter lacks this. ONNX's TopK keeps equal values in their order."""
    axis = dim % len(self.shape)
    return op.TopK(self, op.Shape(self, start=axis, end=axis + 1), axis=axis, largest=descending)


def _exact_sigmoid(self: Any) -> Any:
    """ONNX Runtime's own is off by 1e-7 however small the result, which a logit then magnifies."""
    one: Any = op.Constant(value_float=1.0)
    return op.Reciprocal(op.Add(op.Exp(op.Neg(self)), one))


def _trace(graph: ImageGraph) -> onnx_ir.Model:
    boxes, scores = torch.zeros(TRACED_ROWS, 4).float(), torch.zeros(TRACED_ROWS).float()
    example = (boxes, scores, scores.long(), torch.tensor(CHECKED_IMAGE).float())
    rows = {0: torch.export.Dim.DYNAMIC}
    with _quiet():
        program = torch.onnx.export(
            graph,
            example,
            dynamic_shapes=(rows, rows, rows, None),
            input_names=INPUTS,
            output_names=OUTPUTS,
            opset_version=op.version,
            custom_translation_table={
                torch.ops.aten.sort.stable: _stable_sort,
                torch.ops.aten.sigmoid.default: _exact_sigmoid,
            },
            verbose=False,
        )
    assert program is not None
    return program.model


@contextmanager
def _quiet() -> Iterator[None]:
    """torch warns of its own internals as it traces, and prints the whole graph where it fails."""
    disabled = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(disabled)


def _tidy(model: onnx_ir.Model) -> None:
    """Name what users see, and drop torch's notes, which hold stack traces with local paths."""
    for node in model.graph:
        if ClassLookup.__name__ in node.metadata_props.get("namespace", ""):
            node.name = f"{LABEL_FAULT}_{node.name}"
    for graph in model.graphs():
        for part in (graph, *graph, *graph.inputs, *graph.initializers.values()):
            part.metadata_props.clear()
        for node in graph:
            for value in node.outputs:
                value.metadata_props.clear()
    for value in (*model.graph.inputs[:-1], *model.graph.outputs):  # all but `image_size`
        assert value.shape is not None
        value.shape = onnx_ir.Shape(["rows", *value.shape[1:]])


def _with_checksum(model: onnx_ir.Model) -> bytes:
    model.metadata_props[CHECKSUM_KEY] = BLANK_CHECKSUM
    blank = onnx_ir.to_proto(model).SerializeToString()
    model.metadata_props[CHECKSUM_KEY] = sha256(blank).hexdigest()
    return onnx_ir.to_proto(model).SerializeToString()


def _differences(exported: ExportedModel, original: TorchModel) -> tuple[float, float]:
    """The largest in scores and in pixels on trial images, after a run on one without rows."""
    no_rows = (np.empty((0, 4), np.float32), np.empty(0, np.float32), np.empty(0, np.int64))
    exported.run(*no_rows, np.array(CHECKED_IMAGE, np.float32))
    detections = _trial_images(original.card.classes)
    found = exported.rescore(detections, exported.refines_boxes)
    expected = original.rescore(detections, exported.refines_boxes)
    in_scores, in_pixels = abs(found.scores - expected.scores), abs(found.boxes - expected.boxes)
    return float(in_scores.max()), float(in_pixels.max())


def _trial_images(classes: Classes) -> Detections:
    """Overlapping boxes of whole pixels, in no order, with tied scores."""
    random, rows = np.random.default_rng(0), sum(CHECKED_ROWS)
    corners = np.sort(random.random((rows, 2, 2)) * CHECKED_IMAGE, axis=1).round().reshape(rows, 4)
    return Detections(
        images=Images.numbered(np.tile(CHECKED_IMAGE, (len(CHECKED_ROWS), 1))),
        classes=classes,
        image=np.repeat(np.arange(len(CHECKED_ROWS)), CHECKED_ROWS),
        label=random.integers(len(classes), size=rows),
        boxes=from_corners(corners),
        scores=random.random(rows).round(2),
    )
