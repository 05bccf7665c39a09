"""From the `data` settings to labelled sets: users' files, or a simulated detector."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from lightning_ctx import formats
from lightning_ctx.core.data_settings import DataSettings
from lightning_ctx.core.detections import IMAGES_AT_ONCE, Classes
from lightning_ctx.core.errors import InputError
from lightning_ctx.core.settings import validated
from lightning_ctx.data.cache import Parts, cached, default_folder, digest
from lightning_ctx.data.labelled import LabelledSet
from lightning_ctx.formats.near_copies import group_near_copies
from lightning_ctx.synthetic.detector import SimulatedDetector
from lightning_ctx.synthetic.scenes import make_scenes


def load_sets(settings: DataSettings) -> tuple[LabelledSet, LabelledSet | None]:
    """The set to learn from, and the test set if it has files of its own."""
    if settings.scenes is None and settings.annotations is None:
        raise InputError("these data settings need data.annotations=PATH")
    if settings.simulated == (settings.detections is not None):
        raise InputError("give data.detections=PATH with data=files, and only there")
    if (settings.test_annotations is None or settings.simulated) != (
        settings.test_detections is None
    ):
        raise InputError("data.test_annotations and data.test_detections go together")
    if settings.simulated:
        _detector(settings)  # refuse bad settings before the cache is touched
    main = _load(settings, settings.annotations, settings.detections, None)
    if settings.test_annotations is None:
        return main, None
    classes = main.annotations.classes
    return main, _load(settings, settings.test_annotations, settings.test_detections, classes)


def _content_key(path: Path) -> str:
    """Of what `path` reads as: its files with their places below it, or a size such as 640x480."""
    files = formats.input_files(path)
    places = [os.path.relpath(file, path) for file in files] if files else path.name
    return digest(places, files)


def _detector(settings: DataSettings) -> SimulatedDetector:
    return validated(SimulatedDetector, settings.detector, "data.detector")


def _load(
    settings: DataSettings, annotations: str | None, detections: str | None, known: Classes | None
) -> LabelledSet:
    paths = [
        None if path is None else Path(path).expanduser()
        for path in (annotations, detections, settings.images, settings.classes)
    ]

    def contents() -> list[str | None]:
        return [_content_key(path) if path else None for path in paths]

    def make() -> Parts:
        parts = _read(settings, known, *paths)
        if contents() != keyed_contents:
            raise InputError("an input file changed while it was read; run again")
        return parts

    shaping = ["group", "detector", "only_classes", "most_images"]
    if annotations is None:
        shaping += ["scenes", "seed"]
    elif settings.most_images is not None:
        shaping += ["seed"]
    keyed_contents = contents()
    key = digest([{name: getattr(settings, name) for name in shaping}, keyed_contents, known])
    folder = Path(settings.cache).expanduser() if settings.cache else default_folder()
    return cached(folder, key, make, most_bytes=int(settings.cache_gigabytes * 1e9))


def _read(settings: DataSettings, known: Classes | None, *paths: Path | None) -> Parts:
    """`known` is the training set's classes, when these are test files."""
    annotations_path, detections_path, images, classes = paths
    options: dict[str, Any] = {"images": images, "classes": classes, "group": settings.group}
    options["model_classes"] = None if settings.only_classes else known
    detections = None
    if annotations_path is None:
        annotations = make_scenes(settings.scenes or 0, settings.seed)
    elif detections_path is None:
        annotations = formats.read_annotations(annotations_path, **options)
    else:
        annotations, detections = formats.read_pair(annotations_path, detections_path, **options)
        images_grouped, _ = group_near_copies(annotations)
        annotations = replace(annotations, images=images_grouped)
        detections = replace(detections, images=images_grouped)

    wanted = _wanted_classes(annotations.classes, settings.only_classes, known)
    chosen = np.arange(len(annotations.images))
    if known is None and settings.most_images is not None:
        shuffled = np.random.default_rng(settings.seed).permutation(chosen)
        chosen = np.sort(shuffled[: settings.most_images])
    if not len(chosen):
        raise InputError("there are no images")
    objects = annotations.on_images(chosen).on_classes(wanted)
    if detections is None:
        return objects, _detector(settings).detect_in_parts(objects)
    runs = np.split(chosen, range(IMAGES_AT_ONCE, len(chosen), IMAGES_AT_ONCE))
    return objects, (
        (
            annotations.on_images(run).on_classes(wanted),
            detections.on_images(run).on_classes(wanted),
        )
        for run in runs
    )


def _wanted_classes(classes: Classes, only: list[str] | None, known: Classes | None) -> list[int]:
    """Positions of the classes to keep; test files follow the order of the training files."""
    if only is None:
        return list(range(len(classes)))
    if missing := [name for name in only if name not in classes.names]:
        raise InputError(f"data.only_classes: the annotations have no class {missing[0]!r}")
    order = classes.names if known is None else known.names
    return [classes.names.index(name) for name in order if name in only]
