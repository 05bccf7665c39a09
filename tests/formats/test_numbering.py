"""One detector, fitted on in one form and rescored in another."""

import msgspec
import pytest

from lightning_ctx import InputError, formats
from lightning_ctx.core.detections import Classes
from lightning_ctx.formats.numbering import COCO_IDS
from tests.formats import forms
from tests.formats.forms import NAMES, as_ultralytics, changed, content
from tests.formats.test_join import rename_images, renumber_classes

ULTRALYTICS = {
    "8.4": {"first_class": 1, "file_names": True},
    "8.3.100": {"first_class": 1},
    "8.3.40": {"first_class": 0},
}
FORMS = [*ULTRALYTICS, "text"]


def saved(files, form, rows, coco=None):
    folder = files.folder / f"{form}-{len(rows)}"
    if form == "text":
        return forms.save_yolo(folder, coco or files.coco, rows)
    folder.mkdir(exist_ok=True)
    rows = as_ultralytics(coco or files.coco, rows, **ULTRALYTICS[form])
    return forms.save(folder / "predictions.json", rows)


def stored(classes):
    return msgspec.json.decode(msgspec.json.encode(classes), type=Classes)


def rescored(files, path, model, **options):
    opened = formats.open_for_rescoring(path, model, images=files.annotations, **options)
    return content(opened.detections)


@pytest.mark.parametrize("labels", ["coco", "yolo", "roboflow"])
@pytest.mark.parametrize("fitted", FORMS)
def test_every_form_gives_the_same_classes(files, labels, fitted):
    paths = {form: saved(files, form, files.results) for form in FORMS}
    expected, annotations = content(files.read()[1]), None
    if labels == "yolo":
        annotations = forms.save_yolo(
            files.folder / "labels", files.coco, files.coco["annotations"]
        )
        forms.save_names(annotations / "classes.txt")
    if labels == "roboflow":
        files.coco["categories"] = changed(files.coco["categories"], supercategory="all")
        renumber_classes(files, (1, 2, 3, 4), [{"id": 0, "name": "all"}])
    model = stored(files.read(annotations, paths[fitted], images=files.annotations)[1].classes)
    assert formats.live_numbers(model)[-4:] == (0, 1, 2, 3)
    for path in paths.values():
        assert rescored(files, path, model) == expected


@pytest.mark.parametrize("listed", [False, True])
@pytest.mark.parametrize("given", FORMS)
@pytest.mark.parametrize("fitted", FORMS)
def test_rows_of_neither_the_first_nor_the_last_class(files, fitted, given, listed):
    if {fitted, given} in ({"8.3.40", "8.3.100"}, {"8.3.40", "8.4"}) and given != "8.4":
        fitted = given  # one JSON form is taken to count as it did at fitting
    model = files.read(None, saved(files, fitted, files.results))[1].classes
    some = [row for row in files.results if row["category_id"] in (2, 3)]
    options = {"classes": forms.save_names(files.folder / "names.txt")} if listed else {}
    path = saved(files, given, some)
    if fitted == "text" and given in ("8.3.40", "8.3.100"):
        with pytest.raises(InputError, match="cannot tell whether"):
            rescored(files, path, model, **options)
    else:
        assert rescored(files, path, model, **options) == content(files.read(None, some)[1])


def test_stems_that_are_no_ids_mark_ultralytics_under_any_name(files):
    rename_images(files, [f"frame{n}.jpg" for n in range(12)])
    model = files.read(None, as_ultralytics(files.coco, files.results))[1].classes
    assert formats.live_numbers(model) == (0, 1, 2, 3)


def test_ordinary_results_keep_their_ids_live_and_take_text_from_zero(files):
    detections = files.read()[1]
    assert formats.live_numbers(detections.classes) == (1, 2, 3, 4)
    text = saved(files, "text", files.results)
    assert rescored(files, text, detections.classes) == content(detections)


def test_ultralytics_gives_cocos_own_ids_on_coco(files):
    others = [{"id": id, "name": f"c{id}"} for id in COCO_IDS if id not in (1, 13, 27, 90)]
    renumber_classes(files, (1, 13, 27, 90), others)
    rows = [row | {"file_name": f"{row['image_id']:06d}.jpg"} for row in files.results]
    detections = files.read(None, rows)[1]
    assert formats.live_numbers(detections.classes) == tuple(range(80))
    path = files.folder / "detections.json"
    assert rescored(files, path, detections.classes) == content(detections)


@pytest.mark.parametrize("fitted", ["devkit", "ids with gaps"])
def test_text_needs_the_names_where_the_order_is_unknown(files, fitted):
    text, path = saved(files, "text", files.results), None
    if fitted == "devkit":
        path = forms.save_devkit(files.folder / "devkit", files.coco, files.results)
    else:
        renumber_classes(files, (3, 10, 20, 95))
    detections = files.read(None, path)[1]
    with pytest.raises(InputError, match=r"by their place in a list.*--classes"):
        rescored(files, text, detections.classes)
    names = forms.save_names(files.folder / "names.txt")
    assert rescored(files, text, detections.classes, classes=names) == content(detections)


def test_live_names_win_over_numbers(files):
    model = files.read()[1].classes
    names = {0: "Traffic_Light", 1: "ox", 2: NAMES[0]}
    assert formats.places_by_name(model, names) == {0: 2, 2: 0}
    nameless = Classes((0, 1), ("0", "1"), (None, None))
    assert formats.places_by_name(nameless, names) == {0: 0, 1: 1}


def test_a_list_with_ids_settles_the_doubt(files):
    model = files.read(None, saved(files, "text", files.results))[1].classes
    some = [row for row in files.results if row["category_id"] in (2, 3)]
    read = rescored(files, saved(files, "8.3.100", some), model, classes=files.annotations)
    assert read == content(files.read(None, some)[1])


def test_a_file_with_names_says_nothing_of_the_detectors_order(files):
    model = files.read(None, files.coco | {"annotations": files.results})[1].classes
    with pytest.raises(InputError, match="--classes"):
        rescored(files, saved(files, "text", files.results), model)
