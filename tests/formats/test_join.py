import gzip
import json
from dataclasses import replace

import numpy as np
import pytest

from lightning_ctx import InputError, formats
from lightning_ctx.formats.numbering import COCO_IDS
from tests.formats import forms
from tests.formats.forms import NAMES, as_ultralytics, changed, content


def rename_images(files, names):
    for image, name in zip(files.coco["images"], names, strict=True):
        image["file_name"] = name
    files.resave()


def renumber_classes(files, ids, categories=()):
    number = dict(enumerate(ids, 1)).get
    files.coco["categories"] = [*categories, *changed(files.coco["categories"], id=number)]
    files.coco["annotations"] = changed(files.coco["annotations"], category_id=number)
    files.results = changed(files.results, category_id=number)
    files.resave()


@pytest.mark.parametrize("file_names", [False, True])
@pytest.mark.parametrize(
    "stems",
    [
        [f"{n:04d}" for n in range(12, 0, -1)],  # every stem is also another image's id
        [str(n) for n in range(12)],
        ["7", "a.rf.9f", "0003", "b c", *map(str, range(100, 108))],
    ],
)
def test_ultralytics_stems_beat_the_annotations_ids(files, stems, file_names):
    rename_images(files, [f"{stem}.jpg" for stem in stems])
    rows = as_ultralytics(files.coco, files.results, file_names=file_names)
    _, detections = files.assert_same(None, rows)
    for images in files.annotations, forms.save_pictures(files.folder / "pictures", files.coco):
        if images.is_dir() or file_names or stems[0] != "0012":
            opened = files.open(files.folder / "detections.json", images=images)
            assert content(opened.detections) == content(detections)


def test_ids_stay_ids_where_stems_are_numbers_too(files):
    expected = content(files.read()[1])
    rename_images(files, [f"{n}.jpg" for n in range(12, 0, -1)])
    assert content(files.read()[1]) == expected


def test_ids_or_stems_in_doubt_are_refused(files):
    rename_images(files, [f"{n}.jpg" for n in range(12, 0, -1)])
    half = files.results[:30] + as_ultralytics(files.coco, files.results[30:])
    with pytest.raises(InputError, match="may be an image's id or another's file stem"):
        files.read(None, half)


def test_repeated_stems_need_their_folders(files):
    rename_images(files, [f"clip{n // 6}/{n % 6}.jpg" for n in range(12)])
    images = changed(files.coco["images"], file_name="/data/{}".format)
    files.assert_same(None, files.coco | {"images": images, "annotations": files.results})
    folder = forms.save_texts(files.folder / "predicted", {"3.txt": ["0 .5 .5 .1 .1 .9"]})
    with pytest.raises(InputError, match=r"several images go by the name '3\.txt'"):
        files.read(None, folder)


def test_detections_on_other_images_are_counted_or_refused(files, capsys):
    others = changed(files.results[:7], image_id=lambda id: id + 100)
    files.assert_same(None, others + files.results)
    assert "left out 7 detections on 2 images" in capsys.readouterr().err
    with pytest.raises(InputError, match="no detection is on an image of the annotations"):
        files.read(None, others)


@pytest.mark.parametrize(
    ("ids", "numbers"),
    [
        ((1, 2, 3, 4), (0, 1, 2, 3)),
        ((0, 1, 2, 3), (1, 2, 3, 4)),
        ((3, 10, 20, 95), (0, 1, 2, 3)),
        ((3, 10, 20, 95), (1, 2, 3, 4)),
        ((1, 13, 27, 90), (0, 11, 24, 79)),  # four of COCO's classes, as a YOLO model numbers them
    ],
)
def test_the_numbering_is_found_printed_and_kept(files, capsys, ids, numbers):
    rows = changed(files.results, category_id=lambda id: numbers[id - 1])
    renumber_classes(files, ids)
    _, detections = files.assert_same(None, rows)
    assert detections.classes.detector_ids == numbers
    assert f"{numbers[0]}=cat, {numbers[1]}=dog" in capsys.readouterr().err
    path = files.folder / "detections.json"
    opened = formats.open_for_rescoring(path, detections.classes, images=files.annotations)
    assert content(opened.detections) == content(detections)


@pytest.mark.parametrize("contiguous_detector", [True, False])
def test_eighty_classes_and_cocos_ninety_one_ids(files, contiguous_detector):
    ids, numbers = (COCO_IDS, range(80)) if contiguous_detector else (range(80), COCO_IDS)
    places = (0, 11, 40, 79)
    rows = changed(files.results, category_id=lambda id: numbers[places[id - 1]])
    others = [{"id": id, "name": f"c{id}"} for n, id in enumerate(ids) if n not in places]
    renumber_classes(files, [ids[place] for place in places], others)
    assert files.assert_same(None, rows)[1].classes.detector_ids == tuple(numbers)


def test_darknets_json_gives_cocos_ids_to_any_classes(files):
    ids = (1, 11, 12, 13)
    rows = changed(files.results, category_id=lambda id: COCO_IDS[ids[id - 1] - 1])
    renumber_classes(files, ids, [{"id": id, "name": f"c{id}"} for id in range(2, 11)])
    assert files.assert_same(None, rows)[1].classes.detector_ids[-3:] == (11, 13, 14)


@pytest.mark.parametrize("parent", ["animals", "cat"])
def test_roboflows_parent_category(files, parent):
    folder = forms.save_yolo(files.folder / "predicted", files.coco, files.results)
    renumber_classes(files, (1, 2, 3, 4), [{"id": 0, "name": parent}])
    expected = files.read()[1].label.tolist()
    for classes in None, forms.save_names(files.folder / "names.txt"):
        assert files.read(None, folder, classes=classes)[1].label.tolist() == expected


def test_a_shift_is_found_though_every_number_is_a_valid_id(files):
    files.results = [row for row in files.results if row["category_id"] > 1]
    files.resave()
    files.assert_same(None, changed(files.results, category_id=lambda id: id - 1))


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("order", [(2, 0, 3, 1), (0, 1, 3, 2)])
def test_a_shuffled_class_list_needs_the_names(files, order, first):
    rows = changed(files.results, category_id=lambda id: order.index(id - 1) + first)
    with pytest.raises(InputError, match="--classes"):
        files.read(None, rows)
    names = forms.save_names(files.folder / "names.txt", [NAMES[place] for place in order])
    annotations, detections = files.assert_same(None, rows, classes=names)
    again = formats.read_detections(
        files.folder / "detections.json", annotations, model_classes=detections.classes
    )
    assert content(again) == content(detections)


def test_other_numbers_without_overlaps_are_not_guessed(files):
    rows = changed(files.results[:15], category_id=lambda id: id - 1, bbox=[150, 120, 5, 5])
    with pytest.raises(InputError, match=r"class 0, read by id, is not among.*--classes"):
        files.read(None, rows)


def test_a_detector_that_saw_few_of_the_images_is_not_silent(files, capsys):
    files.read(None, files.results[:30])
    assert "warning" not in capsys.readouterr().err
    files.read(None, files.results[:10])
    assert "10 images with objects have no detections" in capsys.readouterr().err


@pytest.mark.parametrize("parent", [[], [{"id": 0, "name": "all", "supercategory": "none"}]])
def test_yolo_text_counts_a_coco_class_list_from_zero(files, parent):
    """No row is of the first class, so the list's own ids would fit too."""
    objects, files.results = (
        [row for row in rows if row["category_id"] > 1]
        for rows in (files.coco["annotations"], files.results)
    )
    files.coco["annotations"] = objects
    files.resave()
    categories = parent + changed(files.coco["categories"], supercategory="all")
    names = forms.save(files.folder / "names.json", {"categories": categories})
    labels = forms.save_yolo(files.folder / "labels", files.coco, objects)
    predicted = forms.save_yolo(files.folder / "predicted", files.coco, files.results)
    _, expected = files.assert_same(labels, predicted, images=files.annotations, classes=names)
    assert content(files.open(predicted, classes=names).detections) == content(expected)


def test_test_files_go_onto_the_models_classes(files):
    model = replace(files.read()[0].classes, ids=(2, 4, 6, 8), names=NAMES[::-1])
    annotations, detections = files.assert_same(model_classes=model, classes=files.annotations)
    assert annotations.classes.names == detections.classes.names == NAMES[::-1]
    with pytest.raises(InputError, match="class 'cat' is not among the model's"):
        files.read(model_classes=replace(model, names=("ox", *NAMES[1:])))


@pytest.mark.parametrize("group", [None, "camera", r"clip(\d+)_"])
def test_groups_by_video_field_or_pattern(files, group):
    rename_images(files, [f"clip{n // 5}_{n}.jpg" if n < 10 else f"{n}.jpg" for n in range(12)])
    for n, image in enumerate(files.coco["images"][:10]):
        image["camera" if group else "video_id"] = n // 5 if group != r"clip(\d+)_" else 0
    groups = files.read(files.coco, group=group)[0].images.groups
    assert groups.tolist() == [0] * 5 + [1] * 5 + [2, 3]


@pytest.mark.parametrize(
    ("group", "cause"), [("camera", "no .group."), ("(", "not valid"), ("(x)", "matches none")]
)
def test_a_group_that_marks_nothing_is_refused(files, group, cause):
    with pytest.raises(InputError, match=cause):
        files.read(group=group)


def test_a_real_set_reads_the_same_as_ultralytics_json_and_yolo_text(shared, tmp_path):
    paths = [shared / f"data/voc2007/{name}.test.json.gz" for name in ("annotations", "ncnn")]
    coco, rows = (json.loads(gzip.decompress(path.read_bytes())) for path in paths)
    expected = content(formats.read_pair(*paths)[1])
    for path in (
        forms.save(tmp_path / "predictions.json", as_ultralytics(coco, rows, first_class=0)),
        forms.save_yolo(tmp_path / "labels", coco, rows),
    ):
        assert content(formats.read_pair(paths[0], path)[1]) == expected


def test_darknets_real_boxes_past_the_edge_pass(shared):
    folder = shared / "data/voc2007"
    _, rows = formats.read_pair(
        folder / "annotations.test.json.gz", folder / "darknet.test.json.gz"
    )
    assert np.count_nonzero((rows.boxes[:, 2:] < 0).any(axis=1)) == 775


@pytest.mark.parametrize("unlabelled", [(), (3,), (4,)])
def test_nameless_labels_and_detections_from_one_make_no_extra_class(files, unlabelled):
    objects = [row for row in files.coco["annotations"] if row["category_id"] not in unlabelled]
    labels = forms.save_yolo(files.folder / "labels", files.coco, objects)
    annotations, detections = files.read(labels, images=files.annotations)
    assert annotations.classes.names == ("0", "1", "2", "3")
    assert detections.label.tolist() == files.read()[1].label.tolist()


def test_categories_from_one_and_objects_from_zero(files):
    objects = changed(files.coco["annotations"], category_id=lambda id: id - 1)
    with pytest.raises(InputError, match="listed from 1, and the objects seem numbered from 0"):
        files.read(files.coco | {"annotations": objects})


def test_an_object_marked_ignore_is_a_crowd(files, capsys):
    objects = changed(files.coco["annotations"], ignore=0)
    objects[5]["ignore"] = files.coco["annotations"][5]["iscrowd"] = 1
    files.resave()
    files.assert_same(files.coco | {"annotations": objects})
    assert "pycocotools" in capsys.readouterr().err


SYNONYMS = ("cat", "hound", "traffic light", "zebra")


def with_own_names(files, names):
    categories = [{"id": id, "name": name} for id, name in enumerate(names, 1)]
    return files.coco | {"categories": categories}


@pytest.mark.parametrize("labels", ["coco", "voc"])
@pytest.mark.parametrize("form", ["yolo", "full", "devkit", "map_out"])
def test_a_detectors_own_names_for_some_classes(files, capsys, form, labels):
    coco = with_own_names(files, SYNONYMS)
    path = forms.save_detections(form, files.folder, coco, files.results)
    annotations = forms.save_voc(files.folder / "xml", files.coco) if labels == "voc" else None
    names = forms.save_names(files.folder / "names.txt", SYNONYMS) if form == "yolo" else None
    annotations, detections = files.assert_same(annotations, path, classes=names)
    assert tuple(sorted(annotations.classes.names)) == NAMES
    assert "'hound' as 'dog', 'zebra' as 'zèbre'" in capsys.readouterr().err
    opened = formats.open_for_rescoring(
        path, detections.classes, images=files.annotations, classes=names
    )
    assert content(opened.detections) == content(detections)
    dog = detections.classes.names.index("dog")
    assert formats.places_by_name(detections.classes, {7: "hound"}) == {7: dog}


def test_other_names_that_the_overlaps_contradict(files):
    rows = changed(files.results, category_id=lambda id: {2: 4, 4: 2}.get(id, id))
    with pytest.raises(InputError, match=r"do not bear out.*'hound' for 'dog'"):
        files.read(None, rows, classes=forms.save_names(files.folder / "names.txt", SYNONYMS))
