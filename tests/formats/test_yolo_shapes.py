"""YOLO rows that hold more than a box."""

from dataclasses import replace

import numpy as np
import pytest

from lightning_ctx import InputError
from tests.formats.forms import content, save_ultralytics_set, save_yaml, save_yolo

SPOTS = np.array([[-0.3, -0.4], [0.3, -0.4], [0, 0], [-0.2, 0.4], [0.2, 0.4]])
DIAMOND = np.array([[-0.5, 0], [0, -0.5], [0.5, 0], [0.3, 0.3], [0, 0.5], [-0.3, 0.3]])


def points(box, offsets):
    return box[:2] + offsets * box[2:]


def visible(box, flag):
    return np.column_stack([points(box, SPOTS), np.full(len(SPOTS), flag)])


SHAPES = {
    "box": lambda box, line: box,
    "keypoints": lambda box, line: np.append(box, points(box, SPOTS)),
    "visible keypoints": lambda box, line: np.append(box, visible(box, 2)),
    "scored keypoints": lambda box, line: np.append(box, visible(box, 0.9)),
    "polygons": lambda box, line: points(box, DIAMOND[: 5 + line % 2]),
    "hexagons": lambda box, line: points(box, DIAMOND),
    "rotated": lambda box, line: points(box, DIAMOND[[0, 1, 2, 4]]),
}


def reshaped(folder, shape, tracked=False):
    for path in folder.glob("*.txt"):
        lines = []
        for line, (label, *fields) in enumerate(map(str.split, path.read_text().splitlines())):
            numbers = SHAPES[shape](np.array(fields[:4], float), line).ravel().tolist()
            track = [line + 1] if tracked and path.stem != "000001" else []
            lines.append(" ".join(map(str, [label, *numbers, *fields[4:], *track])))
        path.write_text("\n".join(lines))
    return folder


def test_pose_labels_as_a_folder(files):
    labels = reshaped(save_ultralytics_set(files), "keypoints")
    data = files.folder / "set/data.yaml"
    files.assert_same(labels, classes=save_yaml(data, "kpt_shape: [5, 2]"))
    with pytest.raises(InputError, match=r"15 columns, where .* 12 more for `kpt_shape`"):
        files.read(labels, classes=save_yaml(data, "kpt_shape: [4, 3]"))
    for annotations in labels, save_yaml(data, "val: images/val"):
        with pytest.raises(InputError, match=r"keypoints \(pose\) or a polygon.*kpt_shape"):
            files.read(annotations)


@pytest.mark.parametrize("shape", ["visible keypoints", "polygons", "hexagons", "rotated"])
def test_labels_that_fit_one_reading(files, shape):
    labels = reshaped(save_ultralytics_set(files), shape)
    files.assert_same(
        labels,
        classes=save_yaml(
            files.folder / "data.yaml", "task: segment" if shape == "hexagons" else ""
        ),
    )


@pytest.mark.parametrize("tracked", [False, True])
@pytest.mark.parametrize("shape", ["box", "keypoints", "scored keypoints", "polygons", "hexagons"])
def test_detections_keep_their_other_columns(files, shape, tracked):
    folder = reshaped(save_yolo(files.folder / "new", files.coco, files.results), shape, tracked)
    files.assert_same(None, folder)
    source, out = files.open(folder), files.folder / "out"
    rescored = replace(source.detections, scores=source.detections.scores / 2)
    source.write(out, rescored)
    old, new = ((path / "000002.txt").read_text().split() for path in (folder, out))
    assert [float(b) / float(a) for a, b in zip(old, new, strict=True) if a != b] == [0.5] * 5
    moved = replace(rescored, boxes=rescored.boxes * 1.02)
    source.write(out, moved)
    assert content(files.read(None, out)[1]) == content(moved)


def test_rotated_detections_are_refused_by_name(files):
    folder = reshaped(save_yolo(files.folder / "new", files.coco, files.results), "rotated")
    with pytest.raises(InputError, match=r"rotated boxes \(OBB\)"):
        files.read(None, folder)


@pytest.mark.parametrize(
    "shape", ["keypoints", "visible keypoints", "scored keypoints", "polygons"]
)
def test_long_rows_without_a_confidence(files, shape):
    with pytest.raises(InputError, match="no confidence"):
        files.open(reshaped(save_ultralytics_set(files), shape))
