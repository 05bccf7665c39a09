"""Columns of annotations or detections, saved in the toolkits' forms for the readers to load."""

import gzip
import json
from collections import defaultdict
from pathlib import Path

import numpy as np
from PIL import Image

from lightning_ctx.core.detections import Detections
from lightning_ctx.formats.voc import to_voc


def stems(rows):
    return np.array([Path(name).stem for name in rows.images.file_names])


def as_json(path, document):
    text = json.dumps(document).encode()
    path.write_bytes(gzip.compress(text) if path.suffix == ".gz" else text)
    return path


def records(**columns):
    values = zip(*(column.tolist() for column in columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in values]


def coco_rows(rows):
    shared = {
        "image_id": rows.images.ids[rows.image],
        "category_id": np.array(rows.classes.ids)[rows.label],
        "bbox": rows.boxes,
    }
    if isinstance(rows, Detections):
        return records(**shared, score=rows.scores)
    return records(id=np.arange(len(rows)) + 1, **shared, iscrowd=rows.crowd.astype(int))


def coco_file(path, rows):
    images, classes = rows.images, rows.classes
    width, height = images.sizes.astype(int).T
    document = {
        "info": {},
        "images": records(id=images.ids, file_name=images.file_names, width=width, height=height),
        "categories": records(id=np.array(classes.ids), name=np.array(classes.names)),
        "annotations": coco_rows(rows),
    }
    return as_json(path, document)


def ultralytics_json(path, rows):
    image_id, file_name = stems(rows)[rows.image], rows.images.file_names[rows.image]
    boxes = {"category_id": rows.label + 1, "bbox": rows.boxes, "score": rows.scores}
    return as_json(path, records(image_id=image_id, file_name=file_name, **boxes))


def text_folder(folder, names, lines, suffix=".txt", around="{}"):
    """Each line goes into the file of its name."""
    folder.mkdir(parents=True)
    grouped = defaultdict(list)
    for name, line in zip(names, lines, strict=True):
        grouped[name].append(f"{line}\n")
    for name, own in grouped.items():
        (folder / f"{name}{suffix}").write_text(around.format("".join(own)))
    return folder


def spelled(*columns):
    return [" ".join(f"{value:g}" for value in row) for row in np.column_stack(columns).tolist()]


def yolo_folder(folder, rows):
    sizes, extents = rows.images.sizes[rows.image], rows.boxes[:, 2:]
    columns = [rows.label, (rows.boxes[:, :2] + extents / 2) / sizes, extents / sizes]
    if isinstance(rows, Detections):
        columns.append(rows.scores)
    return text_folder(folder, stems(rows)[rows.image], spelled(*columns))


def devkit_folder(folder, rows):
    names = [f"comp4_det_test_{rows.classes.names[label]}" for label in rows.label]
    numbers = spelled(rows.scores, to_voc(rows.boxes))
    lines = map("{} {}".format, stems(rows)[rows.image], numbers, strict=True)
    return text_folder(folder, names, lines)


def map_out_folder(folder, rows):
    words, numbers = np.array(rows.classes.names), spelled(rows.scores, to_voc(rows.boxes))
    lines = map("{} {}".format, words[rows.label], numbers, strict=True)
    return text_folder(folder, stems(rows)[rows.image], lines)


def voc_folder(folder, rows):
    """For images of one size."""
    size = "<size><width>{:g}</width><height>{:g}</height></size>".format(*rows.images.sizes[0])
    box = "<xmin>{:g}</xmin><ymin>{:g}</ymin><xmax>{:g}</xmax><ymax>{:g}</ymax>"
    element = f"<object><name>{{}}</name><bndbox>{box}</bndbox></object>"
    names = np.array(rows.classes.names)[rows.label]
    lines = map(element.format, names, *to_voc(rows.boxes).T, strict=True)
    around = f"<annotation>{size}{{}}</annotation>"
    return text_folder(folder, stems(rows)[rows.image], lines, ".xml", around)


def blank_pictures(folder, images):
    folder.mkdir(parents=True)
    for name, size in zip(images.file_names, images.sizes.astype(int).tolist(), strict=True):
        Image.new("L", size).save(folder / name)
