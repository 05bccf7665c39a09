"""Data sets and runs as their owners lay them out: subfolders, splits, lists and data.yaml."""

import json
import shutil
import struct
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from lightning_ctx import InputError, formats
from tests.formats import forms
from tests.formats.forms import NAMES, changed, content, save_ultralytics_set, save_yaml, save_yolo
from tests.formats.test_join import rename_images

NESTED = [f"{folder}im{n}.jpg" for folder in ("", "day/", "night/a/") for n in range(4)]


def text_of(folder):
    return {path.relative_to(folder): path.read_text() for path in folder.rglob("*.txt")}


@pytest.mark.parametrize("flattened", [False, True])
def test_subfolders_are_read_and_written_back_in_place(files, flattened):
    rename_images(files, NESTED)
    files.coco["annotations"] = [row for row in files.coco["annotations"] if row["image_id"] != 5]
    files.resave()
    labels, coco = save_ultralytics_set(files), files.coco
    forms.save_names(labels / "classes.txt")
    if flattened:  # as `yolo val` saves them
        coco = coco | {"images": changed(coco["images"], file_name=lambda n: n.replace("/", "_"))}
    predicted = save_yolo(files.folder / "predicted", coco, files.results)
    for annotations in labels, save_yaml(files.folder / "set/data.yaml", "val: images/val"), None:
        expected = files.assert_same(annotations, predicted)[1]
    source = files.open(predicted, images=files.folder / "set/images/val")
    assert content(source.detections) == content(expected)
    for _ in range(2):
        source.write(files.folder / "out", source.detections)
    assert text_of(files.folder / "out") == text_of(predicted)
    assert set(labels.rglob("*.txt")) <= set(formats.input_files(labels))
    with pytest.raises(InputError, match="lies inside"):
        source.write(predicted / "out", source.detections)


def test_ultralytics_json_cannot_tell_subfolders_apart(files):
    rename_images(files, NESTED)
    rows = [row | {"image_id": f"im{(row['image_id'] - 1) % 4}"} for row in files.results]
    rows = [row | {"file_name": f"{row['image_id']}.jpg"} for row in rows]
    with pytest.raises(InputError, match=r"several images go by the name 'im0\.jpg'.*save_txt"):
        files.read(None, rows)


def test_voc_xml_in_subfolders_and_inside_objects(files):
    folder = forms.save_voc(files.folder / "xml", files.coco)
    (folder / "more").mkdir()
    path = (folder / "000002.xml").rename(folder / "more/000002.xml")
    text = path.read_text("utf-8").replace("</size>", "</size><objects>")
    path.write_text(text.replace("</annotation>", "</objects></annotation>"), "utf-8")
    files.assert_same(folder)


def test_a_label_line_given_twice(files, capsys):
    labels = save_ultralytics_set(files)
    path = labels / "000003.txt"
    path.write_text(path.read_text() + path.read_text().splitlines()[2])
    files.assert_same(labels, classes=forms.save_names(files.folder / "names.txt"))
    assert "dropped 1 duplicate lines" in capsys.readouterr().err


@pytest.mark.parametrize("form", ["yolo", "map_out"])
def test_detections_appended_by_a_second_run(files, capsys, form):
    folder = forms.save_detections(form, files.folder, files.coco, files.results * 2)
    files.assert_same(None, folder)
    assert "60 duplicate lines count once" in capsys.readouterr().err
    source = files.open(folder)
    rescored = replace(source.detections, scores=np.linspace(0, 1, 60))
    source.write(files.folder / "out", rescored)
    assert sum(text.count("\n") for text in text_of(files.folder / "out").values()) == 120
    assert content(files.read(None, files.folder / "out")[1]) == content(rescored)


def test_map_out(files):
    files.coco["annotations"][1]["iscrowd"] = 1
    files.resave()
    root = files.folder / "map_out"
    labels = forms.save_map_out(root / "ground-truth", files.coco, files.coco["annotations"])
    found = forms.save_map_out(root / "detection-results", files.coco, files.results)
    files.assert_same(labels, found, images=files.annotations)
    with pytest.raises(InputError, match="has no size"):
        files.read(labels, found)
    forms.save_pictures(root / "images-optional", files.coco)
    files.assert_same(labels, found)
    for pair, cause in ((None, labels), "swapped"), ((root, found), "its ground-truth"):
        with pytest.raises(InputError, match=cause):
            files.read(*pair)


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("nc: 4", ("0", "1", "2", "3")),
        ("names: [1: dog, 0: cat, 2: traffic light, 3: zèbre]", NAMES),
    ],
)
def test_data_yaml_names(files, text, names):
    save_ultralytics_set(files)
    path = files.folder / "set/data.yaml"
    path.write_text(f"val: images/val\n{text}", "utf-8")
    annotations, detections = files.read(path)
    assert annotations.classes.names == names
    assert detections.label.tolist() == files.read()[1].label.tolist()


@pytest.mark.parametrize(
    ("home", "text", "line"),
    [
        ("set", "val: val.txt", "set/images/val/{}"),  # from the project's root
        ("set", "val: set/val.txt", "/content/drive/set/images/val/{}"),
        ("set", "val: /home/me/set/images/val", ""),
        ("set", "val: C:\\Users\\me\\set\\images\\val", ""),
        (".", "path: /kaggle/input/set\nval: images/val", ""),
        ("far/from/the/data/set", "path: set\nval: images/val", ""),  # by Ultralytics' settings
    ],
)
def test_data_yaml_paths(files, monkeypatch, home, text, line):
    save_ultralytics_set(files)
    lines = [line.format(image["file_name"]) for image in files.coco["images"]]
    forms.save_texts(files.folder / "set", {"val.txt": lines})
    if home.startswith("far"):
        settings = json.dumps({"datasets_dir": str(files.folder)})
        forms.save_texts(files.folder / "config/Ultralytics", {"settings.json": [settings]})
    monkeypatch.setenv("YOLO_CONFIG_DIR", str(files.folder / "config"))
    (files.folder / home).mkdir(parents=True, exist_ok=True)
    files.assert_same(save_yaml(files.folder / home / "data.yaml", text))


@pytest.fixture
def split(files):
    """The paths of a whole set in each form. The clean files hold only its last four images."""
    whole = {"coco": forms.save(files.folder / "all.json", files.coco)}
    whole["voc"] = forms.save_voc(files.folder / "xml", files.coco)
    whole["yolo"] = save_ultralytics_set(files, "all")
    whole["yaml"] = save_yaml(files.folder / "set/data.yaml", "val: images/all")
    files.coco["images"] = files.coco["images"][8:]
    files.coco["annotations"], files.results = files.coco["annotations"][32:], files.results[40:]
    files.resave()
    return whole


@pytest.mark.parametrize("given", ["folder", "paths", "stems"])
@pytest.mark.parametrize("form", ["coco", "voc", "yolo", "yaml"])
def test_images_limit_a_whole_set_to_one_split(files, split, capsys, form, given):
    images = forms.save_pictures(files.folder / "test", files.coco)
    pictures = sorted(images.iterdir())
    if given != "folder":
        lines = [f"test/{path.name}" if given == "paths" else path.stem for path in pictures]
        images = forms.save_names(files.folder / "test.txt", lines)
    files.assert_same(split[form], images=images, classes=split["yaml"])
    assert "warning" not in capsys.readouterr().err
    if given != "stems":
        assert formats.picture_files(images) == pictures
        opened = files.open(files.detections, images=images)
        assert content(opened.detections) == content(files.read()[1])


def test_a_few_pictures_for_a_report_limit_nothing(files, split):
    few = forms.save_pictures(files.folder / "few", {"images": files.coco["images"][:2]})
    assert len(files.read(split["coco"], images=few)[0].images) == 12


def test_a_data_yaml_with_another_split(files, split):
    labels = save_ultralytics_set(files, "test")
    images = files.folder / "set/images/test"
    (files.folder / "set/labels/all/000012.txt").unlink()
    files.assert_same(split["yaml"], images=images)
    assert labels / "000012.txt" in formats.input_files(images)


def test_the_labels_of_all_splits_in_their_folders(files):
    shutil.copytree(save_ultralytics_set(files), files.folder / "set/labels/train")
    (files.folder / "set/labels/train/000001.txt").write_text("0 0.5 0.5 0.1 0.1")
    labels, names = files.folder / "set/labels", forms.save_names(files.folder / "names.txt")
    files.assert_same(labels, images=files.folder / "set/images/val", classes=names)
    with pytest.raises(InputError, match=r"training split too.*--images"):
        files.read(labels)


def test_one_size_for_images_that_are_gone(files):
    files.coco["images"] = changed(files.coco["images"], width=640, height=480)
    files.coco["annotations"] = files.coco["annotations"][4:]
    files.resave()
    labels = save_yolo(files.folder / "set/labels/val", files.coco, files.coco["annotations"])
    data, size = save_yaml(files.folder / "set/data.yaml", "val: images/val"), Path("640x480")
    predicted = save_yolo(files.folder / "predicted", files.coco, files.results)
    for annotations in labels, data:
        with pytest.raises(InputError, match="--images 640x640"):
            files.read(annotations)
        for detections in predicted, None:
            expected = files.assert_same(annotations, detections, images=size, classes=data)[1]
    assert content(files.open(predicted, images=size).detections) == content(expected)
    assert formats.input_files(size) == []
    assert labels / "000002.txt" in formats.input_files(data)


def test_only_the_size_of_a_huge_picture_is_read(files):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = b"IHDR" + struct.pack(">IIBBBBB", 15_000, 15_000, 8, 0, 0, 0, 0)
    labels = forms.save_texts(files.folder / "labels", {"a.txt": ["0 0.5 0.5 0.1 0.1"]})
    (labels / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + chunk(header) + chunk(b"IDAT"))
    assert formats.read_annotations(labels).boxes.tolist() == [[6750, 6750, 1500, 1500]]
