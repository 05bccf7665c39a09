"""The one place where a file's images and classes meet the annotations' or a model's."""

from dataclasses import replace

import numpy as np

from lightning_ctx.core.detections import Annotations, Array, Boxes, Classes, Detections, Images
from lightning_ctx.core.errors import InputError, say
from lightning_ctx.formats import checks, contradictions, evidence, values
from lightning_ctx.formats.evidence import Votes
from lightning_ctx.formats.join.classes import (
    by_name,
    check_synonyms,
    describe,
    entries_of,
    match_classes,
    to_classes,
    with_detector_names,
)
from lightning_ctx.formats.join.images import ImageIndex, match_images, to_images, with_sizes
from lightning_ctx.formats.numbering import form_of
from lightning_ctx.formats.table import (
    AnnotationTable,
    ClassEntry,
    DetectionTable,
    ImageEntry,
    Table,
    as_key,
    has_names,
    stem,
)

ULTRALYTICS_DECIMALS = 5  # of a score
OWN_LIST = "the file's own list"
_NO_CLASSES = Classes((), (), ())


def to_annotations(
    table: AnnotationTable,
    source: list[ImageEntry],
    group: str | None,
    model: Classes | None,
    grouped: bool = True,
) -> Annotations:
    """Put a table in order. With `model`, its objects are put on that model's classes."""
    checks.check_annotations(table)
    if not table.images:
        raise InputError(f"{table.path}: lists no images")
    sized = with_sizes(table.path, table.images, source)
    images, position = to_images(table.path, sized, group, grouped)
    classes, place = to_classes(table.path, table.classes)
    if model:
        entries = entries_of(classes)
        if not (has_names(entries) and has_names(entries_of(model))):
            names = dict(zip(model.ids, model.names, strict=True))
            entries = [ClassEntry(id, names.get(id)) for id in classes.ids]
        classes = Classes(model.ids, model.names, model.supercategories)
        place = by_name(entries, classes)[place]
        if (unknown := place[table.label] < 0).any():
            row = int(np.argmax(unknown))
            entry = table.classes[table.label[row]]
            raise InputError(f"{table.where(row)}: class {entry} is not among the model's classes")
    if table.relative:
        classes = replace(classes, fitted_on="yolo text")
    rows = _placed(table, slice(None), images, position)
    area = rows.boxes[:, 2] * rows.boxes[:, 3]
    if table.area is not None:
        area = np.where(np.isnan(table.area), area, table.area)
    crowd = np.zeros(len(rows), bool) if table.crowd is None else table.crowd
    values.check_boxes(rows.boxes, rows.image, images.sizes, table.where)
    return Annotations(images, classes, rows.image, place[table.label], rows.boxes, area, crowd)


def onto_annotations(
    table: DetectionTable,
    annotations: Annotations,
    listed: list[ClassEntry] | None,
    model: Classes | None,
    lists_classes: bool = True,
    sparse: bool = False,
) -> Detections:
    """If labels may be `sparse`, only images with objects show how the file is to be read."""
    checks.check_detections(table)
    images, surest = annotations.images, evidence.surest(table.scores)

    def overlap_under(position: Array) -> Array:
        overlap, found = np.zeros(len(surest)), position[table.image[surest]] >= 0
        rows = _placed(table, surest[found], images, position)
        overlap[found] = evidence.nearest_objects(rows, annotations)[1]
        return overlap

    index = ImageIndex(images.ids.tolist(), images.file_names.tolist())
    position, image_rule = match_images(table, index, overlap_under)
    kept = position[table.image] >= 0
    _report_left_out(table, kept, images)
    rows = _placed(table, slice(None) if kept.all() else kept, images, position)
    checks.check_crowding(table.path, rows)

    shown = kept & (annotations.counts() > 0)[position[table.image]] if sparse else kept
    surest = np.flatnonzero(shown)[evidence.surest(table.scores[shown])]
    sure = _placed(table, surest, images, position)
    target, overlap = evidence.nearest_objects(sure, annotations)
    sample = contradictions.Sample(sure, overlap, annotations)
    # The checks that can name the cause come first.
    contradictions.refuse_other_readings(sample, lambda i: table.where(surest[i]), table.relative)
    values.check_boxes(
        rows.boxes, rows.image, images.sizes, lambda i: table.where(np.flatnonzero(kept)[i])
    )
    contradictions.refuse_chance(sample, table.path)

    objects, voter = np.unique(target, return_index=True)  # each object's surest box
    votes = Votes(sure.label[voter[objects >= 0]], annotations.label[objects[objects >= 0]])
    classes = annotations.classes
    provisional = np.bincount(annotations.label, minlength=len(classes)) == 0
    provisional &= bool(listed) or not lists_classes
    used = np.bincount(rows.label, minlength=len(table.classes)) > 0
    classes = with_detector_names(table, used, classes, listed, model, votes, provisional)
    return _labelled(table, rows, kept, image_rule, classes, listed, model, votes)


def places_in(
    table: DetectionTable, source: list[ImageEntry], must_be_there: bool = True
) -> tuple[Array, str]:
    """Each of the table's images' place in `source`, or -1, and the rule that gave it."""
    surest = evidence.surest(table.scores)

    def inside_under(position: Array) -> Array:
        sizes = np.array([(image.width, image.height) for image in source] + [(0, 0)])
        corner = table.boxes[surest, :2] + table.boxes[surest, 2:]
        frame = sizes[np.maximum(position[table.image[surest]], -1)] + values.EDGE
        return (corner <= frame).all(axis=1).astype(int)

    places, rule = match_images(table, ImageIndex.of(source), inside_under)
    if must_be_there and (lost := places[table.image] < 0).any():
        row = int(np.argmax(lost))
        image = table.images[table.image[row]]
        raise InputError(f"{table.where(row)}: image {image} is not in --images")
    return places, rule


def onto_model(
    table: DetectionTable,
    images: Images,
    position: Array,
    rule: str,
    model: Classes,
    listed: list[ClassEntry] | None,
) -> Detections:
    """Every row. `position` has each of the table's images' place in `images`."""
    rows = _placed(table, slice(None), images, position)
    checks.check_crowding(table.path, rows)
    values.check_boxes(rows.boxes, rows.image, images.sizes, table.where)
    every = np.ones(len(rows), bool)
    return _labelled(table, rows, every, rule, model, listed, model, votes=None)


def _placed(table: Table, rows: Array | slice, images: Images, position: Array) -> Boxes:
    """Some rows on their images and in pixels, still with the table's own labels."""
    image, boxes = position[table.image[rows]], table.boxes[rows]
    if table.relative:
        boxes = boxes * np.tile(images.sizes[image], 2)
    return Boxes(images, _NO_CLASSES, image, table.label[rows], boxes)


def _report_left_out(table: Table, kept: Array, images: Images) -> None:
    if kept.all():
        return
    lost = np.unique(table.image[~kept])
    example = table.images[lost[0]]
    if not kept.any():
        theirs = f"id {images.ids[0]} {images.file_names[0]}".strip() if len(images) else "none"
        raise InputError(
            f"{table.path}: no detection is on an image of the annotations: "
            f"it has {example} where they have {theirs}"
        )
    say(
        f"{table.path}: left out {np.count_nonzero(~kept):,} detections on {len(lost):,} images "
        f"that the annotations lack, such as {example}"
    )


def _by_ultralytics(table: DetectionTable, rows: Boxes, classes: Classes) -> bool:
    """Its `predictions.json` has rounded scores, and calls an image by its file's stem."""
    if table.names_files or not table.bare_json:
        return table.names_files
    stems = {as_key(stem(name)) for name in rows.images.file_names.tolist()}
    called = stems & {as_key(image.id) for image in table.images}
    if len(called) < np.count_nonzero(rows.counts()):
        return False
    rounded = np.allclose(table.scores, table.scores.round(ULTRALYTICS_DECIMALS), 0, 1e-12)
    named = "predictions" in table.path.name
    ids = {as_key(id) for id in rows.images.ids.tolist()}
    if classes.fitted_on == "yolo text" or not called <= ids:  # YOLO labels, or stems unlike ids
        return rounded or named
    return rounded and named


def _labelled(
    table: DetectionTable,
    rows: Boxes,
    kept: Array,
    image_rule: str,
    classes: Classes,
    listed: list[ClassEntry] | None,
    model: Classes | None,
    votes: Votes | None,
) -> Detections:
    used = np.bincount(rows.label, minlength=len(table.classes)) > 0
    place, numbering = match_classes(table, used, classes, listed, model, votes)
    vectors = table.class_scores.read(kept, place, len(classes)) if table.class_scores else None
    scores = table.scores[kept]
    classes = numbering.applied_to(classes)
    if votes is not None:
        check_synonyms(table, classes, place, votes)
        form = form_of(table, classes, _by_ultralytics(table, rows, classes))
        classes = classes if form == classes.fitted_on else replace(classes, fitted_on=form)
    toolkit = ", as Ultralytics writes them" if votes and form.startswith("ultralytics") else ""
    say(
        f"{table.path}: {len(rows):,} detections on {np.count_nonzero(rows.counts()):,} of "
        f"{len(rows.images):,} images; images by {image_rule}, "
        f"classes {describe(numbering, classes, table)}{toolkit}"
    )
    return Detections(
        rows.images, classes, rows.image, place[rows.label], rows.boxes, scores, vectors
    )
