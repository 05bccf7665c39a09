"""Several sources, and a video, as the files that a user would have."""

import json
from types import SimpleNamespace

import pytest

from lightning_ctx.synthetic.detector import SimulatedDetector
from lightning_ctx.synthetic.scenes import make_scenes
from lightning_ctx.synthetic.video import make_video


def records(**columns):
    values = zip(*(column.tolist() for column in columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in values]


def boxes(rows, first_class=1, **more):
    ids = rows.images.ids[rows.image]
    return records(image_id=ids, category_id=rows.label + first_class, bbox=rows.boxes, **more)


def write_files(folder, annotations, sources):
    """The second source counts its classes from 0."""
    images, names = annotations.images, annotations.classes.names
    order = {} if images.frames is None else {"video_id": images.groups, "frame_id": images.frames}
    width, height = images.sizes.T
    truth = {
        "images": records(id=images.ids, width=width, height=height, **order),
        "categories": [{"id": n, "name": name} for n, name in enumerate(names, 1)],
        "annotations": [row | {"id": n} for n, row in enumerate(boxes(annotations), 1)],
    }
    (path := folder / "annotations.json").write_text(json.dumps(truth))
    paths = [folder / f"{name}.json" for name in ("one", "other")[: len(sources)]]
    for file, rows, first_class in zip(paths, sources, (1, 0), strict=False):
        file.write_text(json.dumps(boxes(rows, first_class, score=rows.scores)))
    listed = ",".join(map(str, paths))
    overrides = ["data=files", f"data.annotations={path}", f"data.detections=[{listed}]"]
    return SimpleNamespace(annotations=path, detections=paths, overrides=overrides)


def write_several(folder, count, seed):
    scenes = make_scenes(count, seed)
    detectors = SimulatedDetector(seed, evidence=-0.5), SimulatedDetector(seed + 9, jitter=0.03)
    return write_files(folder, scenes, [detector.detect(scenes) for detector in detectors])


@pytest.fixture(scope="session")
def several_files(tmp_path_factory):
    return write_several(tmp_path_factory.mktemp("several"), 60, seed=0)


@pytest.fixture(scope="session")
def more_several_files(tmp_path_factory):
    return write_several(tmp_path_factory.mktemp("several"), 40, seed=1)


@pytest.fixture(scope="session")
def video_files(tmp_path_factory):
    annotations, rows = make_video(100, 0, SimulatedDetector())
    return write_files(tmp_path_factory.mktemp("video"), annotations, [rows])
