import gzip
import math
import subprocess
import sys
import zipfile

import numpy as np
import pytest

from lightning_ctx import InputError
from lightning_ctx.core.detections import MAX_CLASSES, MAX_DETECTIONS_PER_IMAGE
from lightning_ctx.formats.files import MAX_FILE_BYTES
from tests.formats import forms
from tests.formats.forms import DETECTION_FORMS, changed, save_detections

FAULTS = [
    ({"bbox": [10, math.nan, 5, 5]}, "NaN or infinite"),
    ({"bbox": [10, 10, math.inf, 5]}, "NaN or infinite"),
    ({"bbox": [10, 10, -5, 5]}, "negative size"),
    ({"score": math.nan}, "NaN or infinite"),
    ({"score": -math.inf}, "NaN or infinite"),
    ({"score": 1.5}, "outside 0 to 1"),
    ({"score": -0.1}, "outside 0 to 1"),
]


@pytest.mark.parametrize("form", DETECTION_FORMS)
@pytest.mark.parametrize(("fault", "cause"), FAULTS)
def test_a_bad_value_names_the_file_the_row_and_the_cause(files, form, fault, cause):
    files.results[7] |= fault
    path = save_detections(form, files.folder, files.coco, files.results)
    lines = dict.fromkeys(["yolo", "map_out"], r"000002\.txt, line 3")
    place = (lines | {"devkit": r"_cat\.txt, line 2"}).get(form, "row 8")
    with pytest.raises(InputError, match=f"{path.name}.*{place}: .*{cause}"):
        files.read(None, path)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        *FAULTS[:3],
        ({"bbox": [1, 2, 3]}, "length 4"),
        ({"bbox": None}, "bbox"),
        ({"area": -1}, "area"),
        ({"image_id": 77}, "image 77 is not in `images`"),
        ({"category_id": 77}, "class 77 is not in `categories`"),
    ],
)
def test_bad_annotations(files, fault, cause):
    files.coco["annotations"][4] |= fault
    with pytest.raises(InputError, match=rf"annotations\.json, row 5: .*{cause}"):
        files.read(files.coco)


def test_an_id_that_two_images_or_classes_share(files):
    for key in "images", "categories":
        coco = files.coco | {key: [*files.coco[key], files.coco[key][0] | {"id": 2}]}
        with pytest.raises(InputError, match=r"share (the )?id 2"):
            files.read(coco)
        files.assert_same(files.coco | {key: files.coco[key] * 2})


def as_corners(box):
    return [box[0], box[1], box[0] + box[2], box[1] + box[3]]


@pytest.mark.parametrize(
    ("layout", "cause"), [(as_corners, "xyxy"), (lambda box: [n / 300 for n in box], "0 to 1")]
)
def test_other_box_layouts(files, layout, cause):
    path = forms.save(files.folder / "other.json", changed(files.results, bbox=layout))
    coco = files.coco | {"annotations": changed(files.coco["annotations"], bbox=layout)}
    for read in lambda: files.read(None, path), lambda: files.open(path), lambda: files.read(coco):
        with pytest.raises(InputError, match=rf"json, row \d+: .*{cause}"):
            read()


@pytest.mark.parametrize(
    ("layout", "cause"),
    [(as_corners, "xyxy"), (lambda b: [b[0] + b[2] / 2, b[1] + b[3] / 2, *b[2:]], "cxcywh")],
)
def test_layouts_that_only_the_objects_give_away(files, layout, cause):
    coco = files.coco | {"images": changed(files.coco["images"], width=2000, height=2000)}
    with pytest.raises(InputError, match=cause):
        files.read(coco, changed(files.results, bbox=layout))


def test_large_boxes_near_the_origin_are_not_taken_for_corners(files):
    box = [10, 12, 150, 140]
    coco = files.coco | {"annotations": changed(files.coco["annotations"][::4], bbox=box)}
    assert len(files.read(coco, changed(files.results[::5], bbox=box))[1]) == 12


@pytest.mark.parametrize("form", ["results", "gzip", "full", "npz"])
def test_a_cut_off_file(files, form):
    path = save_detections(form, files.folder, files.coco, files.results)
    path.write_bytes(path.read_bytes()[:-60])
    with pytest.raises(InputError, match=f"{path.name}: .*cut off"):
        files.read(None, path)


@pytest.mark.parametrize("form", DETECTION_FORMS)
def test_swapped_files(files, form):
    path = save_detections(form, files.folder, files.coco, files.results)
    with pytest.raises(InputError, match="swapped"):
        files.read(path, files.annotations, images=files.annotations)


def test_a_missing_file(files):
    with pytest.raises(InputError, match=r"gone\.json: no such file"):
        files.read(None, files.folder / "gone.json")


@pytest.mark.parametrize("unknown", [0, 5, 999, "ox"])
def test_an_unknown_class(files, unknown):
    files.results[9]["category_id"] = unknown
    path = forms.save(files.folder / "other.json", files.results)
    with pytest.raises(InputError, match=f"row 10: class '?{unknown}.*the annotations' classes"):
        files.read(None, path)
    with pytest.raises(InputError, match=f"row 10: class '?{unknown}.*the model's classes"):
        files.open(path)


@pytest.mark.parametrize("form", ["results", "npz", "yolo", "devkit", "map_out"])
def test_the_limit_on_detections_an_image(files, form):
    weak = np.linspace(0, 0.01, MAX_DETECTIONS_PER_IMAGE).tolist()
    rows = [files.results[0] | {"score": score} for score in weak] + files.results[5:]
    assert len(files.read(None, save_detections(form, files.folder, files.coco, rows))[1]) > 5000
    path = save_detections(form, files.folder, files.coco, rows + files.results[:1])
    with pytest.raises(InputError, match=r"000001.*limit of 5,000"):
        files.read(None, path)


def test_the_limit_on_classes(files):
    more = [{"id": id, "name": f"c{id}"} for id in range(5, MAX_CLASSES + 2)]
    files.assert_same(files.coco | {"categories": files.coco["categories"] + more[:-1]})
    with pytest.raises(InputError, match="limit of 10,000"):
        files.read(files.coco | {"categories": files.coco["categories"] + more})


def test_the_limit_on_file_size(files):
    with files.detections.open("r+b") as file:
        file.truncate(MAX_FILE_BYTES + 1)  # sparse
    with pytest.raises(InputError, match="limit of 4,096 MiB"):
        files.read()


def test_bombs(files):
    bomb = files.folder / "bomb.json.gz"
    bomb.write_bytes(gzip.compress(b" " * (1 << 24)) * 1000)
    archive = forms.save_npz(files.folder / "bomb.npz", [], score=np.zeros(5_000_000))
    for path in bomb, archive:
        with pytest.raises(InputError, match="unpacks to more than the limit"):
            files.read(None, path)


def test_an_archive_that_only_claims_to_be_huge(files):
    path = files.folder / "claims.npz"
    with zipfile.ZipFile(path, "w") as archive, archive.open("score.npy", "w") as member:
        header = {"descr": "<f8", "fortran_order": False, "shape": (10**12,)}
        np.lib.format.write_array_header_1_0(member, header)
    with pytest.raises(InputError, match="limit"):
        files.read(None, path)


def test_xml_entities_are_never_expanded(files):
    lines = ['<!DOCTYPE a [<!ENTITY b "bb">]>', "<annotation>&b;</annotation>"]
    with pytest.raises(InputError, match="entities"):
        files.read(forms.save_texts(files.folder / "xml", {"a.xml": lines}))


def test_reading_coco_imports_no_heavy_library(files):
    script = (
        "import sys; from pathlib import Path; from lightning_ctx import formats;"
        "formats.read_pair(*map(Path, sys.argv[1:]));"
        "assert not {'torch', 'PIL', 'yaml', 'xml'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, files.annotations, files.detections], check=True)
