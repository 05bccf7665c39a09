"""From the `data` settings to labelled sets: users' files, or a simulated detector."""

import os
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from lightning_ctx import formats
from lightning_ctx.core.data_settings import DataSettings, Paths, listed
from lightning_ctx.core.detections import IMAGES_AT_ONCE, Annotations, Array, Classes, Detections
from lightning_ctx.core.errors import InputError
from lightning_ctx.core.settings import validated
from lightning_ctx.data.cache import Parts, cached, default_folder, digest
from lightning_ctx.data.labelled import LabelledSet
from lightning_ctx.data.linked import link_several, link_video
from lightning_ctx.data.splits import SPLIT_SETTINGS, random_part
from lightning_ctx.formats.near_copies import group_near_copies
from lightning_ctx.formats.sources import class_files
from lightning_ctx.linking.recognition import Recogniser
from lightning_ctx.synthetic.detector import SimulatedDetector
from lightning_ctx.synthetic.scenes import make_scenes
from lightning_ctx.synthetic.video import make_video


@dataclass(frozen=True)
class Files:
    annotations: Path | None
    detections: list[Path]
    images: Path | None
    classes: list[Path]

    @classmethod
    def of(cls, settings: DataSettings, annotations: str | None, detections: Paths | None) -> Self:
        def paths(given: Paths | None) -> list[Path]:
            return [Path(path).expanduser() for path in listed(given)]

        def path(given: str | None) -> Path | None:
            return None if given is None else Path(given).expanduser()

        images, classes = path(settings.images), paths(settings.classes)
        return cls(path(annotations), paths(detections), images, classes)

    def contents(self) -> list[list[str]]:
        kinds = [self.annotations], self.detections, [self.images], self.classes
        return [[_content_key(path) for path in paths if path] for paths in kinds]


def load_sets(settings: DataSettings) -> tuple[LabelledSet, LabelledSet | None]:
    """The set to learn from, and the test set if it has files of its own."""
    _check(settings)
    main = _load(settings, Files.of(settings, settings.annotations, settings.detections), None)
    if settings.test_annotations is None:
        return main, None
    test_files = Files.of(settings, settings.test_annotations, settings.test_detections)
    return main, _load(settings, test_files, main)


def _check(settings: DataSettings) -> None:
    """Refuse bad settings before the cache is touched."""
    if settings.scenes is None and settings.annotations is None:
        raise InputError("these data settings need data.annotations=PATH")
    if settings.simulated == (settings.detections is not None):
        raise InputError("give data.detections=PATH with data=files, and only there")
    if (settings.test_annotations is None or settings.simulated) != (
        settings.test_detections is None
    ):
        raise InputError("data.test_annotations and data.test_detections go together")
    sources = len(_source_names(settings))
    if len(listed(settings.test_detections)) not in (0, sources):
        raise InputError("data.test_detections needs a file for each of data.detections")
    if len(listed(settings.classes)) not in (0, 1, sources):
        raise InputError("data.classes takes one file, or one for each of data.detections")
    if settings.live and not settings.video:
        raise InputError("data.live is for video; give experiment=video")
    if settings.video and sources > 1:
        raise InputError("data.video takes one source; `fuse` the sources first")
    if (
        settings.video
        and settings.simulated
        and (settings.annotations or settings.test_annotations)
    ):
        raise InputError("the simulated detector sees only synthetic video; give data=files")


def _content_key(path: Path) -> str:
    """Of what `path` reads as: its files with their places below it, or a size such as 640x480."""
    files = formats.input_files(path)
    places = [os.path.relpath(file, path) for file in files] if files else path.name
    return digest(places, files)


def _detectors(settings: DataSettings) -> list[SimulatedDetector]:
    """Each source has a seed of its own, unless it names one."""
    first = validated(SimulatedDetector, settings.detector, "data.detector")
    return [
        validated(SimulatedDetector, asdict(first) | {"seed": first.seed + n} | own, "data.sources")
        for n, own in enumerate(settings.sources or [{}])
    ]


def _source_names(settings: DataSettings) -> list[str]:
    if not settings.simulated:
        return listed(settings.detections)
    return [f"simulated {number}" for number, _ in enumerate(_detectors(settings), start=1)]


def _load(settings: DataSettings, files: Files, main: LabelledSet | None) -> LabelledSet:
    """`main` is the training set, when these are test files."""

    def make() -> Parts:
        parts = _parts(settings, files, main)
        if files.contents() != contents:
            raise InputError("an input file changed while it was read; run again")
        return parts

    shaping = ["group", "detector", "sources", "video", "live", "only_classes", "most_images"]
    if files.annotations is None:
        shaping += ["scenes", "seed"]
    elif settings.most_images is not None:
        shaping += ["seed"]
    values = {name: getattr(settings, name) for name in shaping}
    if settings.video or len(_source_names(settings)) > 1:  # the training images decide the linking
        values |= {name: getattr(settings, name) for name in SPLIT_SETTINGS}
        values |= {"names": _source_names(settings), "tests": settings.test_annotations is None}
    contents = files.contents()
    key = digest([values, contents, main and (main.annotations.classes, main.linking)])
    folder = Path(settings.cache).expanduser() if settings.cache else default_folder()
    return cached(folder, key, make, most_bytes=int(settings.cache_gigabytes * 1e9))


def _parts(settings: DataSettings, files: Files, main: LabelledSet | None) -> Parts:
    known, linking = (main.annotations.classes, main.linking) if main else (None, None)
    annotations, sources = _read(settings, files, None if settings.only_classes else main)
    wanted = _wanted_classes(annotations.classes, settings.only_classes, known)
    chosen = np.arange(len(annotations.images))
    if main is None and settings.most_images is not None:
        chosen = random_part(chosen, settings.most_images, settings.seed)
    if not len(chosen):
        raise InputError("there are no images")
    objects, names = annotations.on_images(chosen).on_classes(wanted), _source_names(settings)

    if settings.video:
        linked = link_video(objects, sources[0].on_classes(wanted), settings, linking)
    elif len(names) > 1:
        sources = [rows.on_images(chosen).on_classes(wanted) for rows in sources]
        sources = sources or [detector.detect(objects) for detector in _detectors(settings)]
        if linking and linking.fusion and files.detections:
            Recogniser(linking.fusion).check(sources, listed(settings.test_detections))
        linked = link_several(objects, sources, names, settings, linking)
    elif sources:
        return Parts(objects, _runs(annotations, sources[0], chosen, wanted))
    else:
        return Parts(objects, _detectors(settings)[0].detect_in_parts(objects))
    images, labels = np.arange(len(linked.annotations.images)), list(range(len(wanted)))
    runs = _runs(linked.annotations, linked.rows, images, labels)
    return Parts(linked.annotations, runs, linked.linking, linked.rivals)


def _runs(
    annotations: Annotations, rows: Detections, images: Array, labels: list[int]
) -> Iterator[tuple[Annotations, Detections]]:
    for run in np.split(images, range(IMAGES_AT_ONCE, len(images), IMAGES_AT_ONCE)):
        yield annotations.on_images(run).on_classes(labels), rows.on_images(run).on_classes(labels)


def _read(
    settings: DataSettings, files: Files, main: LabelledSet | None
) -> tuple[Annotations, list[Detections]]:
    """Simulated rows on stills are left to be made once the images are chosen."""
    if files.annotations is None and settings.video:
        annotations, rows = make_video(settings.scenes or 0, settings.seed, *_detectors(settings))
        return annotations, [rows]
    if files.annotations is None:
        return make_scenes(settings.scenes or 0, settings.seed), []

    lists = class_files(files.classes, max(len(files.detections), 1))
    options: dict[str, Any] = {"images": files.images, "classes": lists[0], "group": settings.group}
    options["model_classes"] = main.annotations.classes if main else None
    if not files.detections:
        return formats.read_annotations(files.annotations, **options), []
    if settings.video:
        annotations, rows = formats.read_video(files.annotations, files.detections[0], **options)
        return annotations, [rows]
    if main and main.linking.fusion:  # each source keeps the numbering of its training file
        fitted = main.linking.fusion.sources
        options["model_classes"] = fitted[0].classes
        annotations, first = formats.read_pair(files.annotations, files.detections[0], **options)
        sources = [first] + [
            formats.read_detections(path, annotations, classes=own, model_classes=source.classes)
            for path, own, source in zip(files.detections[1:], lists[1:], fitted[1:], strict=True)
        ]
    else:
        options["classes"] = files.classes
        annotations, sources = formats.read_sources(files.annotations, files.detections, **options)
    images, _ = group_near_copies(annotations)
    return replace(annotations, images=images), [replace(s, images=images) for s in sources]


def _wanted_classes(classes: Classes, only: list[str] | None, known: Classes | None) -> list[int]:
    """Positions of the classes to keep; test files follow the order of the training files."""
    if only is None:
        return list(range(len(classes)))
    if missing := [name for name in only if name not in classes.names]:
        raise InputError(f"data.only_classes: the annotations have no class {missing[0]!r}")
    order = classes.names if known is None else known.names
    return [classes.names.index(name) for name in order if name in only]
