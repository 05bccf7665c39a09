"""PASCAL VOC XML: a file for each image, with corners that count from 1 and include both ends."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from lightning_ctx.core.detections import Array
from lightning_ctx.core.errors import InputError
from lightning_ctx.core.geometry import from_corners, to_corners
from lightning_ctx.formats import files
from lightning_ctx.formats.table import (
    AnnotationTable,
    ClassEntry,
    Distinct,
    ImageEntry,
    plain_name,
    stem,
)

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

MAX_XML_BYTES = 32 << 20
CORNERS = ("xmin", "ymin", "xmax", "ymax")
FIRST_PIXEL = np.array([1.0, 1.0, 0.0, 0.0])
VOC_NAMES = (
    *("aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair", "cow"),
    *("diningtable", "dog", "horse", "motorbike", "person", "pottedplant", "sheep", "sofa"),
    *("train", "tvmonitor"),
)


def from_voc(corners: Array) -> Array:
    with np.errstate(all="ignore"):  # infinite numbers are refused later, by row
        return from_corners(corners - FIRST_PIXEL)


def to_voc(boxes: Array) -> Array:
    return to_corners(boxes) + FIRST_PIXEL


def read_annotations(
    folder: Path, paths: list[Path], listed: list[ClassEntry] | None
) -> AnnotationTable:
    images, counts, names, corners, difficult = [], [], [], [], []
    official = True
    for path in paths:
        root = _parse(path)
        images.append(_image(path, root))
        official &= "VOC" in root.findtext("source/database", "")
        objects = [*root.iter("object"), *root.findall("objects[bndbox]")]  # no <part>
        counts.append(len(objects))
        for number, element in enumerate(objects, 1):
            place = f"{path}, object {number}"
            names.append(_text(place, element, "name"))
            if (box := element.find("bndbox")) is None:
                raise InputError(f"{place}: has no <bndbox>")
            corners.append([_number(place, box, corner) for corner in CORNERS])
            flag = element.findtext("difficult", "").strip().lower()
            difficult.append(flag in ("1", "1.0", "true"))

    image = np.repeat(np.arange(len(paths)), counts)
    if not listed and official and set(names) <= set(VOC_NAMES):
        listed = [ClassEntry(number, name) for number, name in enumerate(VOC_NAMES)]
    classes, label = classes_named(names, listed)

    def where(row: int) -> str:
        return f"{paths[image[row]]}, object {row - np.searchsorted(image, image[row]) + 1}"

    return AnnotationTable(
        *(folder, images, classes, image, label, from_voc(np.reshape(corners, (-1, 4))), where),
        crowd=np.array(difficult, bool),
        lists_classes=bool(listed),
    )


def classes_named(
    names: list[str], listed: list[ClassEntry] | None
) -> tuple[list[ClassEntry], Array]:
    """The classes, and each name's place among them.

    Names that --classes lacks are classes all the same: the detector just never finds them.
    """
    known = {plain_name(entry.name or ""): entry.name for entry in listed or [] if entry.name}
    numbered, distinct = bool(known), Distinct()
    distinct.places(known.values())
    label = distinct.places(known.setdefault(plain_name(name), name) for name in names)
    named = enumerate(distinct.values(), 1)
    return [ClassEntry(number if numbered else None, name) for number, name in named], label


def _parse(path: Path) -> Element:
    from xml.etree import ElementTree

    files.refuse_size(path, path.stat().st_size, MAX_XML_BYTES)
    content = path.read_bytes()
    if b"<!ENTITY" in content:
        raise InputError(f"{path}: declares XML entities, which VOC files never do")
    try:
        root = ElementTree.fromstring(content)
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise InputError(f"{path}: cut off or not valid XML ({error})") from None
    if root.tag.lower() != "annotation":
        raise InputError(f"{path}: not VOC XML: it holds <{root.tag}>, not <annotation>")
    return root


def _image(path: Path, root: Element) -> ImageEntry:
    # Toolkits go by the XML file's own name: <filename> goes stale when images are renamed.
    name = root.findtext("filename", "").strip()
    width, height = (
        _number(str(path), root, tag) if root.findtext(tag, "").strip() else 0.0
        for tag in ("size/width", "size/height")
    )
    fields = {child.tag: (child.text or "").strip() for child in root if not len(child)}
    name = name if stem(name) == stem(path.name) else f"{path.stem}.jpg"
    return ImageEntry(path.stem, name, width, height, fields)


def _text(place: str, element: Element, tag: str) -> str:
    if text := element.findtext(tag, "").strip():
        return text
    raise InputError(f"{place}: has no <{tag}>")


def _number(place: str, element: Element, tag: str) -> float:
    text = _text(place, element, tag)
    try:
        return float(text)
    except ValueError:
        raise InputError(f"{place}: <{tag}> is {text[:60]!r}, not a number") from None
