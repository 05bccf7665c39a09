"""VOC XML, YOLO text, data.yaml and the VOC devkit."""

import codecs
import unicodedata

import pytest
from PIL import Image

from lightning_ctx import InputError, formats
from lightning_ctx.metrics.summary import evaluate
from tests.formats import forms
from tests.formats.forms import (
    NAMES,
    save_devkit,
    save_pictures,
    save_ultralytics_set,
    save_voc,
    save_yaml,
    save_yolo,
)

PART = (
    "<part><name>head</name><bndbox><xmin>1</xmin><ymin>1</ymin><xmax>5</xmax><ymax>5</ymax>"
    "</bndbox></part>"
)


def test_voc_xml_with_parts_float_corners_and_difficult_objects(files):
    files.coco["annotations"][0]["bbox"][0] += 0.5
    files.coco["annotations"][1]["iscrowd"] = 1
    files.resave()
    annotations, _ = files.assert_same(save_voc(files.folder / "xml", files.coco, PART))
    assert annotations.crowd.sum() == 1


def test_voc_xml_goes_by_its_own_name_and_takes_a_missing_size_from_the_image(files):
    folder = save_voc(files.folder / "xml", files.coco)
    first = folder / "000001.xml"
    text = first.read_text("utf-8").replace("000001.jpg", "000002.jpg").replace(">208<", ">0<")
    first.write_text(text, "utf-8")
    files.assert_same(folder, images=save_pictures(files.folder / "pictures", files.coco))
    with pytest.raises(InputError, match=r"000001\.jpg' has no size"):
        files.read(folder)


def test_a_class_that_only_the_detections_show_is_kept(files):
    devkit = save_devkit(files.folder / "devkit", files.coco, files.results)
    files.coco["annotations"] = [
        row for row in files.coco["annotations"] if row["category_id"] != 2
    ]
    files.resave()
    annotations, _ = files.assert_same(save_voc(files.folder / "xml", files.coco), devkit)
    assert annotations.classes.names == NAMES


def test_yolo_labels_with_missing_and_empty_files_and_polygons(files):
    files.coco["annotations"] = [row for row in files.coco["annotations"] if row["image_id"] > 2]
    files.resave()
    labels = save_ultralytics_set(files)
    (labels / "000002.txt").touch()
    first, *rest = (labels / "000003.txt").read_text().splitlines()
    label, x, y, w, h = map(float, first.split())
    diamond = [label, x - w / 2, y, x, y - h / 2, x + w / 2, y, x, y + h / 2]
    forms.save_texts(labels, {"000003.txt": [" ".join(map(str, diamond)), *rest]})
    names = forms.save_names(files.folder / "names.txt")
    files.assert_same(labels, classes=names)
    files.assert_same(labels, classes=names, images=files.annotations)
    forms.save_names(labels / "classes.txt")
    files.assert_same(labels)


def test_a_nan_in_a_polygon(files):
    labels = save_ultralytics_set(files)
    forms.save_texts(labels, {"000003.txt": ["0 0.1 0.1 nan 0.2 0.3 0.3"]})
    with pytest.raises(InputError, match=r"000003\.txt, line 1: .*NaN"):
        files.read(labels)


def test_yolo_labels_without_names_keep_their_numbers(files):
    predicted = save_yolo(files.folder / "predicted", files.coco, files.results)
    for detections in predicted, files.detections:
        annotations, read = files.read(save_ultralytics_set(files), detections)
        assert annotations.classes.names[:4] == ("0", "1", "2", "3")
        assert read.label.tolist() == files.read()[1].label.tolist()


def test_yolo_labels_need_their_images(files):
    labels = save_yolo(files.folder / "alone", files.coco, files.coco["annotations"])
    with pytest.raises(InputError, match="--images"):
        files.read(labels)


@pytest.mark.parametrize(
    "text",
    [
        "val: images/val",
        "path: ../set\nval: [images/val]",
        "path: D:\\gone\nval: images\\val",
        "val: ../images/val  # as Roboflow writes it",
        "val: val.txt",
    ],
)
def test_data_yaml(files, text):
    labels = save_ultralytics_set(files)
    listed = [f"./images/val/{image['file_name']}" for image in files.coco["images"]]
    forms.save_texts(files.folder / "set", {"val.txt": listed})
    path = save_yaml(files.folder / "set/data.yaml", text)
    files.assert_same(path)
    inputs = formats.input_files(path)
    assert {path, labels / "000001.txt", files.folder / "set/images/val/000012.jpg"} <= set(inputs)


def test_a_whole_data_set_or_run_folder_points_to_what_is_inside(files):
    save_ultralytics_set(files)
    root = forms.save_texts(files.folder / "set", {"README.roboflow.txt": ["Exported on"]})
    save_yaml(root / "data.yaml", "val: images/val")
    for pair in (root, None), (None, root):
        with pytest.raises(InputError, match=r"did you mean its data\.yaml or labels\?"):
            files.read(*pair)


def test_yaml_names_stay_text_and_pose_rows_give_their_box(files):
    labels = save_ultralytics_set(files)
    for label in labels.iterdir():
        label.write_text(label.read_text().replace("\n", " 0.1 0.1 0.9 0.9\n"))
    path = files.folder / "set/data.yaml"
    path.write_text("val: images/val\nkpt_shape: [2, 2]\nnames: [no, on, 007, null]")
    annotations = formats.read_annotations(path)
    assert annotations.classes.names == ("no", "on", "007", "null")
    assert annotations.boxes == pytest.approx(files.read()[0].boxes)


def test_a_picture_on_its_side_has_its_upright_size(files):
    labels = save_ultralytics_set(files)
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("L", (164, 208)).save(files.folder / "set/images/val/000001.jpg", exif=exif)
    files.assert_same(labels, classes=forms.save_names(files.folder / "names.txt"))


def test_yolo_detections_with_an_image_that_has_no_file(files):
    files.results = [row for row in files.results if row["image_id"] != 7]
    files.resave()
    folder = save_yolo(files.folder / "predicted", files.coco, files.results)
    _, detections = files.assert_same(None, folder)
    assert detections.classes.detector_ids == (0, 1, 2, 3)


def test_five_columns_ask_for_confidences(files):
    folder = save_yolo(
        files.folder / "predicted", files.coco, forms.without(files.results, "score")
    )
    with pytest.raises(InputError, match=r"000001\.txt, line 1: .*save confidences"):
        files.read(None, folder)


@pytest.mark.parametrize("prefix", ["comp4_det_test_", "det_val_", ""])
def test_devkit_results(files, prefix):
    folder = save_devkit(files.folder / "devkit", files.coco, files.results)
    for path in list(folder.iterdir()):
        path.rename(folder / path.name.replace("comp4_det_test_", prefix).replace(" ", "_"))
    files.assert_same(None, folder)


WAYS_TO_SAVE = {
    "bom": lambda name, text: (name, codecs.BOM_UTF8 + text),
    "crlf": lambda name, text: (name, text.replace(b"\n", b"\r\n")),
    "cr": lambda name, text: (name, text.replace(b"\n", b"\r")),
    "tabs": lambda name, text: (name, text.replace(b" 0.", b"\t0.")),
    "blank lines": lambda name, text: (name, text.replace(b"\n", b" \n") + b"\n\n"),
    "no last newline": lambda name, text: (name, text.rstrip()),
    "upper case": lambda name, text: (name[:-3] + name[-3:].upper(), text),
    "split accents": lambda name, text: (unicodedata.normalize("NFD", name), text),
}


@pytest.mark.parametrize("way", WAYS_TO_SAVE)
def test_text_as_other_tools_save_it(files, way):
    files.coco["images"] = forms.changed(files.coco["images"], file_name="été v1.2 {}".format)
    files.resave()
    labels, xml = save_ultralytics_set(files), save_voc(files.folder / "xml", files.coco)
    predicted = save_yolo(files.folder / "predicted", files.coco, files.results)
    devkit = save_devkit(files.folder / "devkit", files.coco, files.results)
    named = forms.save_map_out(files.folder / "named", files.coco, files.coco["annotations"])
    scored = forms.save_map_out(files.folder / "scored", files.coco, files.results)
    lines = [f"images/val/{image['file_name']}" for image in files.coco["images"]]
    listed = forms.save_names(files.folder / "set/val.txt", lines)
    listed.write_bytes(WAYS_TO_SAVE[way](listed.name, listed.read_bytes())[1])
    forms.save_names(labels / "classes.txt")
    for folder in labels, xml, predicted, devkit, named, scored:
        for path in list(folder.iterdir()):
            name, text = WAYS_TO_SAVE[way](path.name, path.read_bytes())
            path.unlink()
            (folder / name).write_bytes(text)
        (folder / f"._{name}").write_bytes(b"\0\5\26\7\xff")
    data = save_yaml(files.folder / "set/data.yaml", "val: images/val")
    data.write_bytes(WAYS_TO_SAVE[way](data.name, data.read_bytes())[1])
    files.assert_same(labels, devkit)
    files.assert_same(xml, predicted)
    files.assert_same(data, predicted)
    files.assert_same(named, scored, images=listed)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (b"0 0,5 0,5 0,2 0,2 0,9", "line 1: '0,5' is not a number; write decimal points"),
        ("0 0.5 0.5 0.2 0.2 0.9".encode("utf-16"), "not UTF-8"),
        (b"\n0 0.5 0.5 0.2 0.2 0.9\n0 0.5 0.5", "line 3: 3 columns"),
        (b"0 120 80 30 30 0.9", "line 1: the box is in pixels"),
        (b"0.5 0.5 0.5 0.2 0.2 0.9", "line 1: the class 0.5 is not a whole number"),
    ],
)
def test_text_that_cannot_be_read_names_the_cause(files, text, cause):
    folder = save_yolo(files.folder / "predicted", files.coco, files.results)
    (folder / "000001.txt").write_bytes(text)
    with pytest.raises(InputError, match=rf"000001\.txt.*{cause}"):
        files.read(None, folder)


def test_image_file_finds_a_picture_by_name_or_stem(files):
    folder = save_pictures(files.folder / "pictures/day one", files.coco).parent
    (folder / "day one/000002.jpg").rename(folder / "000002.PNG")
    (folder / "day one/000003.jpg").unlink()
    images = files.read()[0].images
    found = [formats.image_file(folder, images, position) for position in range(3)]
    assert found == [folder / "day one/000001.jpg", folder / "000002.PNG", None]


@pytest.mark.parametrize(
    "pair",
    [
        ("voc-xml", "detections.json"),
        ("annotations.json", "devkit-results"),
        ("voc-xml", "devkit-results"),
    ],
)
def test_real_voc_folders_give_the_figures_of_their_coco_twins(shared, pair):
    sample = shared / "formats/voc-sample"
    twins = evaluate(*formats.read_pair(sample / "annotations.json", sample / "detections.json"))
    figures = evaluate(*formats.read_pair(*(sample / name for name in pair))).figures
    for name, value in twins.figures.items():
        # LRP uses the IoUs themselves, and the twin's boxes are rounded to 0.01 pixel.
        tolerance = 1e-4 if name.startswith(("moLRP", "LaECE")) else 1e-12
        assert figures[name] == pytest.approx(value, abs=tolerance, nan_ok=True)
