"""`lightning-ctx export`: write a saved model as one ONNX file."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from lightning_ctx.core.errors import InputError, say
from lightning_ctx.core.outputs import check_writable, write_atomic


def export(
    model: Annotated[Path, Argument(help="The folder that `fit` saved.")],
    out: Annotated[Path, Option(help="The .onnx file to write.")],
    refine_boxes: Annotated[
        bool, Option("--refine-boxes", help="Let the file also move the boxes.")
    ] = False,
) -> None:
    """Write a model as one file that ONNX Runtime runs alone, from sorting to thresholds."""
    if out.suffix != ".onnx":
        raise InputError(f"{out}: the name of an exported model ends in .onnx")
    if out.resolve().parent == model.resolve():
        raise InputError(f"{out}: a model's folder holds only the model; write the file beside it")
    check_writable(out)
    if not all(map(find_spec, ("onnxruntime", "onnxscript"))):
        raise InputError("`export` needs its extra: pip install '.[export]' in the checkout")

    from lightning_ctx.rescoring.export import export_model

    exported = export_model(model, refine_boxes)
    write_atomic(out, exported.content)
    if exported.card.blend_for(refine_boxes) is None:
        say(f"{model}: `fit` showed no gain, so the file leaves scores and boxes as they are")
    elif refine_boxes and not exported.refines_boxes:
        say(f"{model}: `fit` showed no gain from moving boxes, so the file leaves them as they are")
    if exported.card.thresholds_for(refine_boxes) is None:
        say(f"{model}: has no thresholds, so `keep` is true for every row")
    say(f"{out}: wrote {len(exported.content) / 1000:,.0f} kB, and checked them against torch")
