import codecs
import json

import numpy as np
import pytest

from lightning_ctx import InputError
from lightning_ctx.metrics.summary import evaluate
from tests.formats.forms import changed, save, save_pictures, without


def test_the_clean_pair_reads_as_written(files):
    annotations, detections = files.read()
    assert annotations.images.ids.tolist() == list(range(1, 13))
    assert annotations.images.sizes[0].tolist() == [208, 164]
    assert annotations.boxes.tolist() == [row["bbox"] for row in files.coco["annotations"]]
    assert detections.boxes.tolist() == [row["bbox"] for row in files.results]
    assert detections.scores.tolist() == [row["score"] for row in files.results]
    assert (detections.label + 1).tolist() == [row["category_id"] for row in files.results]
    assert (detections.image + 1).tolist() == [row["image_id"] for row in files.results]
    assert detections.classes is annotations.classes


@pytest.mark.parametrize("name", ["a.json.gz", "A.JSON.GZ", "mes données.JSON"])
def test_gzip_and_any_name(files, name):
    files.assert_same(save(files.folder / name, files.coco))


def test_as_windows_saves_it(files):
    paths = files.folder / "a.json", files.folder / "d.json"
    for path, document in zip(paths, (files.coco, files.results), strict=True):
        text = json.dumps(document, indent="\t", ensure_ascii=False) + "\n\n"
        path.write_bytes(codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode())
    files.assert_same(*paths)


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_other_encodings_are_named(files, encoding):
    files.annotations.write_bytes(json.dumps(files.coco, ensure_ascii=False).encode(encoding))
    with pytest.raises(InputError, match="not UTF-8"):
        files.read()


@pytest.mark.parametrize("null", [False, True])
def test_optional_keys_missing_or_null(files, null):
    rows = files.coco["annotations"]
    coco = without([files.coco], "info", "licenses")[0]
    coco["annotations"] = without(rows, "area", "iscrowd")
    if null:
        coco |= {"info": None, "licenses": None}
        coco["annotations"] = changed(rows, area=None, iscrowd=None)
    annotations, _ = files.assert_same(coco)
    assert annotations.area.tolist() == [row["area"] for row in rows]


@pytest.mark.parametrize("flag", [1, True, "1", 1.0])
def test_crowds_and_areas_are_the_files_own(files, flag):
    files.coco["annotations"][2] |= {"iscrowd": flag, "area": 7.5}
    annotations, _ = files.read(files.coco)
    assert np.flatnonzero(annotations.crowd).tolist() == [2]
    assert annotations.area[2] == 7.5


@pytest.mark.parametrize("kind", [str, float, "{}.0".format])
def test_ids_as_strings_or_floats(files, kind):
    coco = {
        "images": changed(files.coco["images"], id=kind),
        "categories": changed(files.coco["categories"], id=kind),
        "annotations": changed(files.coco["annotations"], image_id=kind, category_id=kind),
    }
    annotations, _ = files.assert_same(coco)
    assert annotations.images.ids.tolist() == list(range(1, 13))
    files.assert_same(None, changed(files.results, image_id=kind, category_id=kind))


def test_image_ids_that_are_names(files):
    name = "frame-{}".format
    coco = files.coco | {"images": changed(files.coco["images"], id=name)}
    coco["annotations"] = changed(coco["annotations"], image_id=name)
    annotations, _ = files.assert_same(coco, changed(files.results, image_id=name))
    assert annotations.images.ids.tolist() == sorted(map(name, range(1, 13)))


@pytest.mark.parametrize("id", [lambda id: id - 1, 0, lambda id: id % 5])
def test_annotation_ids_play_no_part(files, id):
    files.assert_same(files.coco | {"annotations": changed(files.coco["annotations"], id=id)})


@pytest.mark.parametrize("id", [lambda id: id - 1, lambda id: id * id + 3])
def test_category_ids_from_zero_or_with_gaps(files, id):
    coco = files.coco | {"categories": changed(files.coco["categories"], id=id)[::-1]}
    coco["annotations"] = changed(coco["annotations"], category_id=id)
    _, detections = files.assert_same(coco, changed(files.results, category_id=id))
    assert detections.classes.detector_ids is None


def test_images_and_classes_without_objects_are_kept_and_leave_ap_alone(files):
    clean = evaluate(*files.read())
    files.coco["images"].insert(0, {"id": 99, "width": 50, "height": 50})
    files.coco["categories"].append({"id": 0, "name": "animals"})
    annotations, detections = files.read(files.coco)
    assert annotations.images.ids[-1] == 99
    assert annotations.classes.names[0] == "animals"
    assert evaluate(annotations, detections).figures["AP"] == pytest.approx(clean.figures["AP"])


@pytest.mark.parametrize("size", [0, None])
def test_a_missing_size_comes_from_the_image(files, size):
    pictures = save_pictures(files.folder / "pictures", files.coco)
    files.coco["images"][3] |= {"width": size, "height": size}
    files.assert_same(files.coco, images=pictures)
    with pytest.raises(InputError, match=r"000004\.jpg' has no size.*--images"):
        files.read(files.coco)


def test_results_in_any_order_with_other_keys(files):
    extra = {"segmentation": {"size": [1, 1], "counts": '0\\"},{'}, "keypoints": [1.5, np.nan, 2]}
    _, detections = files.assert_same(None, changed(files.results[::-1], **extra))
    assert detections.scores.tolist() == [row["score"] for row in files.results[::-1]]


def test_a_full_file_with_scores_is_joined_by_names(files):
    def image(id):
        return 13 - id

    def category(id):
        return 5 - id

    full = {
        "images": changed(files.coco["images"], id=image, file_name="C:\\data\\{}".format),
        "categories": changed(files.coco["categories"], id=category, name=str.upper),
        "annotations": changed(files.results, image_id=image, category_id=category),
    }
    _, detections = files.assert_same(None, full)
    assert detections.classes.detector_ids == (4, 3, 2, 1)


def test_an_empty_list_has_ap_zero(files):
    assert evaluate(*files.read(None, [])).figures["AP"] == 0


def test_ties_extreme_scores_and_odd_boxes_pass_unchanged(files):
    rows = changed(files.results, score=round)
    rows[0]["bbox"] = [-20, -10, 900, 900]
    rows[1]["bbox"] = [30, 30, 0, 0]
    rows[2]["bbox"] = [40, 170, 20, -6]  # Darknet: below the image, with only its bottom clipped
    rows[3]["bbox"] = [0, 20, -4, 30]
    annotations, detections = files.read(None, rows)
    assert detections.boxes.tolist() == [row["bbox"] for row in rows]
    assert 0 < evaluate(annotations, detections).figures["AP"] < 1
