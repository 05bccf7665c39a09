"""Choose the reader from the path: by a file's extension, or by what a folder holds."""

from pathlib import Path

from lightning_ctx.core.errors import InputError
from lightning_ctx.formats import (
    archive,
    coco,
    data_yaml,
    devkit,
    files,
    pictures,
    text_rows,
    voc,
    yolo,
)
from lightning_ctx.formats.class_lists import YAML_SUFFIXES, read_class_list
from lightning_ctx.formats.table import (
    AnnotationTable,
    ClassEntry,
    DetectionTable,
    ImageEntry,
    counted_from_zero,
)

SWAPPED = "are the two swapped?"


def _kind(path: Path) -> str:
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    suffix = path.suffix.lower()
    if path.is_dir():
        return "xml" if files.listing(path, [".xml"]) else "text"
    if suffix in (".xml", ".txt"):
        raise InputError(f"{path}: give the folder that holds the {suffix} files, not one of them")
    if suffix in (".pkl", ".pth", ".pt"):
        raise InputError(f"{path}: pickles can run code and are never loaded; export COCO JSON")
    return "yaml" if suffix in YAML_SUFFIXES else "npz" if suffix == ".npz" else "json"


def class_list(path: Path | None) -> list[ClassEntry] | None:
    return read_class_list(path) if path else None


def image_list(path: Path | None) -> list[ImageEntry]:
    if path is None:
        return []
    if path.is_dir() and (found := pictures.picture_files(path)):
        return pictures.entries(found, path)
    match _kind(path):
        case "json":
            return coco.read_images(path)
        case "xml":
            return voc.read_annotations(path, files.listing(path, [".xml"]), None).images
        case "yaml":
            return data_yaml.read_images(path)
    raise InputError(f"{path}: holds no images")


def picture_files(images: Path | None) -> list[Path]:
    """The pictures behind `--images`, or behind YOLO labels or a `data.yaml`."""
    if images is None or not images.exists():
        return []
    return [path for path in input_files(images) if path.suffix.lower() in pictures.SUFFIXES]


def annotation_table(
    path: Path, images: Path | None, listed: list[ClassEntry] | None
) -> tuple[AnnotationTable, list[ImageEntry]]:
    """The table, and the images that can give it the sizes that it lacks."""
    match _kind(path):
        case "npz":
            raise InputError(f"{path}: detections, not annotations; {SWAPPED}")
        case "yaml":
            return data_yaml.read_annotations(path, listed), []
        case "text":
            return _yolo_labels(path, images, listed), []
        case "xml":
            table = voc.read_annotations(path, files.listing(path, [".xml"]), listed)
        case _:
            table = coco.read_annotations(path)
    return table, [] if all(image.has_size for image in table.images) else image_list(images)


def _yolo_labels(
    folder: Path, images: Path | None, listed: list[ClassEntry] | None
) -> AnnotationTable:
    paths = text_rows.text_files(folder)
    if not paths:
        raise InputError(f"{folder}: holds no VOC .xml or YOLO .txt files{_inside(folder)}")
    if devkit.recognises(paths):
        raise InputError(f"{folder}: VOC devkit detections, not annotations; {SWAPPED}")
    entries = image_list(images or _pictures_beside(folder))
    if not entries:
        raise InputError(
            f"{folder}: YOLO labels hold no image sizes; give the images with --images"
        )
    listed = class_list(text_rows.class_list_in(folder)) or (listed and counted_from_zero(listed))
    return yolo.read_annotations(folder, entries, yolo.pair_by_stem(folder, entries), listed)


def _pictures_beside(labels: Path) -> Path | None:
    """Darknet keeps images among their labels, and Ultralytics in a twin folder."""
    if files.listing(labels, pictures.SUFFIXES):
        return labels
    twin = yolo.swap_folder(labels, "labels", "images")
    return twin if twin and twin.is_dir() else None


def detection_table(path: Path) -> DetectionTable:
    match _kind(path):
        case "json":
            return coco.read_detections(path)
        case "npz":
            return archive.read_detections(path)
        case "xml" | "yaml":
            raise InputError(f"{path}: annotations, not detections; {SWAPPED}")
    paths = text_rows.text_files(path)
    if not paths and any(not entry.name.startswith(".") for entry in path.iterdir()):
        raise InputError(f"{path}: holds no .txt files of detections{_inside(path)}")
    reader = devkit if paths and devkit.recognises(paths) else yolo
    return reader.read_detections(path, paths)


def _inside(folder: Path) -> str:
    """A hint for someone who gave a data set's or a run's whole folder."""
    found = files.listing(folder, [".json", ".gz", ".npz", *YAML_SUFFIXES])[:3]
    found += [folder / name for name in ("labels", "Annotations") if (folder / name).is_dir()]
    return f"; did you mean its {' or '.join(path.name for path in found)}?" if found else ""


def input_files(path: Path) -> list[Path]:
    """Every file whose content decides what `path` reads as, in a fixed order."""
    if path.suffix.lower() in YAML_SUFFIXES and path.is_file():
        return data_yaml.input_files(path)
    if not path.is_dir():
        return [path]
    labels = files.listing(path, [".xml", ".txt"])
    return labels + pictures.picture_files((labels and _pictures_beside(path)) or path)
