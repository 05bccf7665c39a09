"""Choose the reader from the path: by a file's extension, or by what a folder holds."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from lightning_ctx.core.detections import Images
from lightning_ctx.core.errors import InputError
from lightning_ctx.formats import (
    archive,
    coco,
    data_yaml,
    files,
    image_lists,
    label_files,
    mot,
    mot_sequences,
    pictures,
    text_rows,
    voc,
    voc_text,
    yolo,
)
from lightning_ctx.formats.class_lists import (
    YAML_SUFFIXES,
    keypoint_numbers,
    names_in_yaml,
    read_class_list,
    read_yaml,
)
from lightning_ctx.formats.join.images import ImageIndex
from lightning_ctx.formats.table import (
    SWAPPED,
    AnnotationTable,
    ClassEntry,
    DetectionTable,
    ImageEntry,
    counted_from_zero,
)

PARTS_OF_A_SET = ("labels", "Annotations", "ground-truth", "detection-results")


def _kind(path: Path) -> str:
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    suffix = path.suffix.lower()
    if mot_sequences.is_mot(path):
        return "mot"
    if path.is_dir():
        return "xml" if _xml_files(path) else "text"
    if suffix in (".xml", ".txt"):
        raise InputError(f"{path}: give the folder that holds the {suffix} files, not one of them")
    if suffix in (".pkl", ".pth", ".pt"):
        raise InputError(f"{path}: pickles can run code and are never loaded; export COCO JSON")
    return "yaml" if suffix in YAML_SUFFIXES else "npz" if suffix == ".npz" else "json"


def _is_whole_set(folder: Path) -> bool:
    """The subfolders of a whole data set's or run's folder hold many things besides its rows."""
    has_parts = any((folder / name).is_dir() for name in PARTS_OF_A_SET)
    return has_parts or (folder / "data.yaml").is_file()


def _xml_files(folder: Path) -> list[Path]:
    on_top = files.listing(folder, [".xml"])
    if _is_whole_set(folder) or (not on_top and text_rows.text_files(folder, nested=False)):
        return on_top
    return files.listing(folder, [".xml"], nested=True)


def _text_files(folder: Path) -> list[Path]:
    return text_rows.text_files(folder, nested=not _is_whole_set(folder))


def class_list(path: Path | None) -> list[ClassEntry] | None:
    return read_class_list(path) if path else None


def class_files(given: Path | Sequence[Path] | None, count: int) -> Sequence[Path | None]:
    """`--classes` for each of `count` sources."""
    paths = [given] if isinstance(given, Path) else list(given or ())
    if len(paths) not in (0, 1, count):
        raise InputError(f"--classes is given {len(paths)} times; give it once, or for each source")
    return paths if len(paths) == count else [paths[0] if paths else None] * count


def image_list(path: Path | None) -> list[ImageEntry]:
    if path is None or image_lists.size_in(path):
        return []
    if mot_sequences.lists_frames(path):
        return mot_sequences.read_images(path)
    if image_lists.is_list(path):
        return image_lists.read_list(path)
    if path.is_dir() and (found := pictures.picture_files(path)):
        return pictures.entries(found, path)
    match _kind(path):
        case "json":
            return coco.read_images(path)
        case "xml":
            return voc.read_annotations(path, _xml_files(path), None).images
        case "yaml":
            return pictures.under_one_folder(data_yaml.val_pictures(path))
    raise InputError(f"{path}: holds no images")


def annotation_table(
    path: Path, images: Path | None, classes: Path | None
) -> tuple[AnnotationTable, list[ImageEntry]]:
    """The table, and the images that can give it the sizes that it lacks."""
    match _kind(path):
        case "npz":
            raise InputError(f"{path}: detections, not annotations; {SWAPPED}")
        case "mot":
            table = mot.read_annotations(path, class_list(classes))
        case "yaml":
            table = _yaml_labels(path, images, classes)
        case "text":
            table = _text_labels(path, images, classes)
        case "xml":
            table = voc.read_annotations(path, _xml_files(path), class_list(classes))
        case _:
            table = coco.read_annotations(path)
    if size := image_lists.size_in(images):
        table = replace(table, images=image_lists.sized(table.images, size))
    if all(image.has_size or image.picture for image in table.images):
        return table, []
    beside = label_files.pictures_beside(path) if path.is_dir() and not images else None
    return table, image_list(images or beside)


def _yaml_labels(path: Path, images: Path | None, classes: Path | None) -> AnnotationTable:
    document, keypoints = read_yaml(path), keypoint_numbers(path, classes)
    listed = class_list(classes) if "names" not in document else None
    listed = listed or names_in_yaml(path, document)
    if image_lists.size_in(images) and not picture_files(path):
        found = [text_rows.text_files(place) for place in data_yaml.val_places(path, labels=True)]
        return _without_pictures(path, [file for part in found for file in part], listed, keypoints)
    split = picture_files(images) if images and images.suffix.lower() not in YAML_SUFFIXES else []
    own = {picture.resolve() for picture in picture_files(path)} if split else set()
    labels = label_files.labels_beside(split)
    if not any(labels) or own & {picture.resolve() for picture in split}:  # not another split
        split = data_yaml.val_pictures(path)
        labels = label_files.labels_beside(split)
    return yolo.read_annotations(path, pictures.under_one_folder(split), labels, listed, keypoints)


def _text_labels(folder: Path, images: Path | None, classes: Path | None) -> AnnotationTable:
    paths, listed = _text_files(folder), class_list(classes)
    if not paths:
        raise InputError(f"{folder}: holds no VOC .xml or YOLO .txt files{_inside(folder)}")
    if kind := voc_text.kind_of(paths):
        if kind != "map_out labels":
            raise InputError(f"{folder}: detections with scores, not annotations; {SWAPPED}")
        return voc_text.read_annotations(folder, paths, listed)
    listed = class_list(text_rows.class_list_in(folder)) or (listed and counted_from_zero(listed))
    keypoints = keypoint_numbers(classes)
    entries = image_list(images)
    if not entries:
        label_files.refuse_all_splits(folder, paths)
    if not all(entry.has_size or entry.picture for entry in entries) or not entries:
        beside = image_list(label_files.pictures_beside(folder))
        entries = _with_pictures(entries, beside) if entries else beside
    if entries:
        labels = label_files.pair(folder, paths, entries)
        return yolo.read_annotations(folder, entries, labels, listed, keypoints)
    if image_lists.size_in(images):
        return _without_pictures(folder, paths, listed, keypoints)
    raise InputError(
        f"{folder}: YOLO labels hold no image sizes; give the images with --images, or one size "
        "for all, as in --images 640x640"
    )


def _with_pictures(listed: list[ImageEntry], beside: list[ImageEntry]) -> list[ImageEntry]:
    places = map(ImageIndex.of(beside).find, listed)
    pairs = zip(listed, places, strict=True)
    return [entry if entry.picture or place < 0 else beside[place] for entry, place in pairs]


def _without_pictures(
    path: Path, labels: list[Path], listed: list[ClassEntry] | None, keypoints: int | None
) -> AnnotationTable:
    entries = [replace(entry, picture=None) for entry in pictures.under_one_folder(labels)]
    table = yolo.read_annotations(path, entries, list(labels), listed, keypoints)
    return replace(table, lists_images=False)


def detection_table(
    path: Path,
    class_names: Collection[str] = (),
    keypoints: int | None = None,
    file_names: Sequence[str] = (),
) -> DetectionTable:
    """The known names of classes and images serve the forms that do not say which is meant."""
    match _kind(path):
        case "mot":
            return mot.read_detections(path, class_names, file_names)
        case "json":
            return coco.read_detections(path)
        case "npz":
            return archive.read_detections(path)
        case "xml" | "yaml":
            raise InputError(f"{path}: annotations, not detections; {SWAPPED}")
    paths = _text_files(path)
    if not paths and any(not entry.name.startswith(".") for entry in path.iterdir()):
        raise InputError(f"{path}: holds no .txt files of detections{_inside(path)}")
    kind = voc_text.kind_of(paths, class_names)
    if kind == "map_out labels":
        raise InputError(f"{path}: labels without scores, not detections; {SWAPPED}")
    if kind:
        return voc_text.read_detections(path, paths, kind)
    return yolo.read_detections(path, paths, keypoints)


def _inside(folder: Path) -> str:
    """A hint for someone who gave a data set's or a run's whole folder."""
    found = files.listing(folder, [".json", ".gz", ".npz", *YAML_SUFFIXES])[:3]
    found += [folder / name for name in PARTS_OF_A_SET if (folder / name).is_dir()]
    return f"; did you mean its {' or '.join(path.name for path in found)}?" if found else ""


def input_files(path: Path) -> list[Path]:
    """Every file whose content decides what `path` reads as, in a fixed order."""
    if image_lists.size_in(path):
        return []
    if path.suffix.lower() in YAML_SUFFIXES and path.is_file():
        return data_yaml.input_files(path)
    if mot_sequences.is_mot(path):
        return mot_sequences.input_files(path)
    if image_lists.is_list(path):
        found = list(filter(None, image_lists.listed_pictures(path).values()))
        rows = []
    elif path.is_dir():
        rows = files.listing(path, [".xml", ".txt"], nested=True)
        found = pictures.picture_files((rows and label_files.pictures_beside(path)) or path)
    else:
        return [path]
    beside = filter(None, label_files.labels_beside(found))  # a data.yaml may read another split
    return list(dict.fromkeys([*([] if path.is_dir() else [path]), *rows, *found, *beside]))


def picture_files(images: Path | None) -> list[Path]:
    """The pictures behind `--images`, or behind YOLO labels or a `data.yaml`."""
    if images is None or not images.exists():
        return []
    return [path for path in input_files(images) if path.suffix.lower() in pictures.SUFFIXES]


def image_file(source: Path, images: Images, position: int) -> Path | None:
    """The picture of one image, found behind `--images` by its name or id. None if not there."""
    if not source.exists():
        return None
    entries, index = _pictures_behind(source, source.stat().st_mtime_ns)
    name = str(images.file_names[position])
    place = index.by_name(name) if name else index.id_as_stem(images.ids[position].item())
    return entries[place].picture if place >= 0 else None


@lru_cache(maxsize=4)
def _pictures_behind(source: Path, modified: int) -> tuple[list[ImageEntry], ImageIndex]:
    entries = pictures.under_one_folder(picture_files(source))
    return entries, ImageIndex.of(entries)
