"""`lightning-ctx rescore`: apply a saved model to a file of detections."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from lightning_ctx.cli.options import FORMS, ClassesPath, Group, ImagesPath, Keep
from lightning_ctx.core.errors import InputError, say
from lightning_ctx.core.outputs import check_writable, refuse_overwriting

if TYPE_CHECKING:
    from lightning_ctx.core.detections import Array, Detections
    from lightning_ctx.rescoring.card import ModelCard

MANY_FRAMES = 0.1  # the share that is left as it is, from which the user is told


def rescore(
    model: Annotated[Path, Argument(help="The folder that `fit` saved, or an exported .onnx.")],
    detections: Annotated[Path, Argument(help=f"{FORMS}.")],
    out: Annotated[Path, Option(help="Where to write the result, in the same form.")],
    images: ImagesPath = None,
    classes: ClassesPath = None,
    group: Group = None,
    refine_boxes: Annotated[
        bool, Option("--refine-boxes", help="Also move each box to where the model puts it.")
    ] = False,
    relabel: Annotated[
        bool, Option("--relabel", help="Let a model that predicts classes change the labels.")
    ] = False,
    fill_gaps: Annotated[
        bool, Option("--fill-gaps", help="Let a video model add rows where a track was missed.")
    ] = False,
    keep: Keep = False,
) -> None:
    """Give every detection a new score, and write them back in their order and form."""
    from lightning_ctx import formats

    formats.check_output(detections, out)
    refuse_overwriting(out, [*other_inputs(model, images, out), classes])
    check_writable(out, folder=detections.is_dir())

    from lightning_ctx.rescoring.rescorer import Rescorer

    rescorer = Rescorer.load(model)
    card, video = rescorer.card, rescorer.card.video is not None
    if card.fusion:
        raise InputError(f"{model}: fuses {len(card.fusion.sources)} sources; give them to `fuse`")
    if not video and (fill_gaps or group):
        option = "--fill-gaps" if fill_gaps else "--group"
        raise InputError(f"{option} is for a model that was fitted with --video; {model} was not")
    source = formats.open_for_rescoring(
        detections, rescorer.classes, images=images, classes=classes, video=video, group=group
    )
    rescored = before = source.detections
    if video and before.images.frames is None:
        card = replace(card, blend=None, moved_blend=None)  # for the detector's own thresholds
    else:
        rescored = rescorer.rescore(before, refine_boxes, relabel, fill_gaps)
        for note in _unchanged(card, before, rescored, refine_boxes, relabel, fill_gaps):
            say(f"{model}: {note}")
    kept = card.keep(rescored, refine_boxes, relabel) if keep else None
    source.write(out, rescored, keep=kept)
    added = len(rescored) - len(before) if kept is None else int(kept[len(before) :].sum())
    say_written(out, len(rescored), kept, added)


def other_inputs(model: Path, images: Path | None, out: Path) -> list[Path | None]:
    """What an output must not replace, besides the detections."""
    from lightning_ctx import formats

    saved = sorted(model.iterdir()) if model.is_dir() else []
    return [model, *saved, images, *(formats.picture_files(images) if out.exists() else [])]


def say_written(out: Path, rows: int, kept: Array | None, added: int = 0) -> None:
    written = f"{rows:,}" if kept is None else f"{kept.sum():,} of {rows:,}"
    say(f"{out}: wrote {written} detections" + (f", {added:,} of them added" if added else ""))


def _unchanged(
    card: ModelCard,
    before: Detections,
    rescored: Detections,
    refine_boxes: bool,
    relabel: bool,
    fill_gaps: bool,
) -> list[str]:
    """What was asked for and not done, and why."""
    import numpy as np

    notes, blend = [], card.blend_for(refine_boxes, relabel)
    if blend is None:
        notes.append("`fit` showed no gain, so the scores stay as they are")
    elif refine_boxes and len(before) and (rescored.boxes is before.boxes or not card.moved_blend):
        notes.append("`fit` showed no gain from moving boxes, so they stay as they are")
    elif relabel and card.relabel_blend is None:
        notes.append("`fit` showed no gain from changing labels, so they stay as they are")
    if card.video is None:
        return notes
    if fill_gaps and card.video.live:
        notes.append("a live model cannot know that a track goes on, so no rows are added")
    elif fill_gaps and not (blend and blend.fills_gaps):
        notes.append("`fit` showed no gain from filling gaps, so no rows are added")
    if blend is not None:
        read = (np.array(blend.weights)[before.label] > 0) & before.reaching(card.floor)
        changed = read & (rescored.scores[: len(before)] != before.scores)
        frames = len(np.unique(before.image[read]))
        left = frames - len(np.unique(before.image[changed]))
        if left > MANY_FRAMES * frames:
            notes.append(
                f"{left:,} of {frames:,} frames stay as they are: they do not follow from one "
                "another as the fitted ones did. Are they stills, or at a lower frame rate?"
            )
    return notes
