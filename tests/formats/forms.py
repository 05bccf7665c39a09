"""One small data set as plain COCO objects, and writers that save it as each tool would."""

import gzip
import json
from collections import defaultdict

import numpy as np
from PIL import Image

from lightning_ctx import formats

NAMES = ("cat", "dog", "traffic light", "zèbre")  # in alphabetical order, as VOC XML gives them


def make_scene(images=12, seed=0):
    """COCO annotations, and results that mostly find them. Rows are in order of image."""
    random = np.random.default_rng(seed)
    coco = {
        "info": {},
        "licenses": [],
        "images": [],
        "annotations": [],
        "categories": [{"id": id, "name": name} for id, name in enumerate(NAMES, 1)],
    }
    results = []
    for id in range(1, images + 1):
        size = {"width": 200 + 8 * id, "height": 160 + 4 * id}
        coco["images"].append({"id": id, "file_name": f"{id:06d}.jpg", **size})
        for slot in range(4):
            x, y = 95 * (slot % 2) + random.integers(5, 45), 75 * (slot // 2) + random.integers(35)
            box = [int(x), int(y), *random.integers(25, 45, 2).tolist()]
            row = {"image_id": id, "category_id": 1 + (slot + id) % 4, "bbox": box}
            number = len(coco["annotations"]) + 1
            coco["annotations"].append({"id": number, **row, "area": box[2] * box[3], "iscrowd": 0})
            near = (box + random.integers(-6, 7, 4) / 4).tolist()
            results.append(row | {"bbox": near, "score": round(random.uniform(0.4, 1), 4)})
        stray = {"image_id": id, "category_id": 1 + id % 4, "bbox": [150.0, 120.0, 9.0, 9.0]}
        results.append(stray | {"score": round(random.uniform(0.01, 0.6), 4)})
    return coco, results


def save(path, document):
    content = json.dumps(document, ensure_ascii=False).encode()
    path.write_bytes(gzip.compress(content) if path.suffix.lower() == ".gz" else content)
    return path


def changed(rows, **changes):
    """Rows with some keys set: to a value, or to a function of the old value."""
    return [
        row | {key: new(row[key]) if callable(new) else new for key, new in changes.items()}
        for row in rows
    ]


def without(rows, *keys):
    return [{key: value for key, value in row.items() if key not in keys} for row in rows]


def stem_of(image):
    return image["file_name"].rpartition(".")[0]


def save_texts(folder, texts):
    folder.mkdir(parents=True, exist_ok=True)
    for name, lines in texts.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return folder


def save_names(path, names=NAMES):
    return save_texts(path.parent, {path.name: names}) / path.name


def save_pictures(folder, coco):
    folder.mkdir(parents=True, exist_ok=True)
    for image in coco["images"]:
        (folder / image["file_name"]).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (image["width"], image["height"])).save(folder / image["file_name"])
    return folder


def save_yolo(folder, coco, rows, spelling="{}"):
    """Labels, or detections if the rows have scores. An image without rows gets no file."""
    images = {image["id"]: image for image in coco["images"]}
    numbers = {category["id"]: number for number, category in enumerate(coco["categories"])}
    texts = {}
    for row in rows:
        image, (x, y, w, h) = images[row["image_id"]], row["bbox"]
        box = np.array([x + w / 2, y + h / 2, w, h]) / ([image["width"], image["height"]] * 2)
        fields = [numbers[row["category_id"]], *box, *([row["score"]] if "score" in row else [])]
        texts.setdefault(f"{stem_of(image)}.txt", []).append(" ".join(map(spelling.format, fields)))
    return save_texts(folder, texts)


def voc_corners(box):
    return box[0] + 1, box[1] + 1, box[0] + box[2], box[1] + box[3]


def save_devkit(folder, coco, rows):
    stems = {image["id"]: stem_of(image) for image in coco["images"]}
    texts = {
        f"comp4_det_test_{category['name']}.txt": [
            " ".join(map(str, [stems[row["image_id"]], row["score"], *voc_corners(row["bbox"])]))
            for row in rows
            if row["category_id"] == category["id"]
        ]
        for category in coco["categories"]
    }
    return save_texts(folder, texts)


def save_voc(folder, coco, inside_objects=""):
    names = {category["id"]: category["name"] for category in coco["categories"]}
    texts, objects = {}, defaultdict(list)
    for row in coco["annotations"]:
        objects[row["image_id"]].append(row)
    for image in coco["images"]:
        lines = ["<annotation>", f"<filename>{image['file_name']}</filename>"]
        lines += ["<size><width>{width}</width><height>{height}</height></size>".format(**image)]
        for row in objects[image["id"]]:
            corners = zip(("xmin", "ymin", "xmax", "ymax"), voc_corners(row["bbox"]), strict=True)
            box = "".join(f"<{tag}>{value}</{tag}>" for tag, value in corners)
            flag = "<difficult>1</difficult>" * row["iscrowd"]
            name = f"<name>{names[row['category_id']]}</name>"
            lines.append(f"<object>{inside_objects}{name}{flag}<bndbox>{box}</bndbox></object>")
        texts[f"{stem_of(image)}.xml"] = [*lines, "</annotation>"]
    return save_texts(folder, texts)


def save_ultralytics_set(files, split="val"):
    save_pictures(files.folder / "set/images" / split, files.coco)
    return save_yolo(files.folder / "set/labels" / split, files.coco, files.coco["annotations"])


def save_yaml(path, text):
    names = "".join(f"  {number}: {name}\n" for number, name in enumerate(NAMES))
    path.write_text(f"{text}\nnames:\n{names}", encoding="utf-8")
    return path


def save_map_out(folder, coco, rows):
    """Labels, or detections if the rows have scores."""
    stems = {image["id"]: stem_of(image) for image in coco["images"]}
    names = {category["id"]: category["name"] for category in coco["categories"]}
    texts = {}
    for row in rows:
        fields = [names[row["category_id"]], *([row["score"]] if "score" in row else [])]
        fields += [*voc_corners(row["bbox"]), *(["difficult"] if row.get("iscrowd") else [])]
        texts.setdefault(f"{stems[row['image_id']]}.txt", []).append(" ".join(map(str, fields)))
    return save_texts(folder, texts)


def as_ultralytics(coco, rows, first_class=1, file_names=False):
    images = {image["id"]: image for image in coco["images"]}
    numbers = {one["id"]: number for number, one in enumerate(coco["categories"], first_class)}
    converted = []
    for row in rows:
        image = images[row["image_id"]]
        stem = stem_of(image)
        new = {"image_id": int(stem) if stem.isnumeric() else stem}
        new |= {"file_name": image["file_name"]} if file_names else {}
        converted.append(row | new | {"category_id": numbers[row["category_id"]]})
    return converted


def save_npz(path, rows, **more):
    keys = ("image_id", "bbox", "category_id", "score")
    np.savez_compressed(path, **{key: np.array([row[key] for row in rows]) for key in keys} | more)
    return path


def save_detections(form, folder, coco, rows):
    """The rows in one of DETECTION_FORMS, at a path that says which."""
    path = folder / DETECTION_FORMS[form]
    match form:
        case "results" | "gzip":
            return save(path, rows)
        case "full":
            return save(path, coco | {"annotations": rows})
        case "npz":
            return save_npz(path, rows)
    return {"yolo": save_yolo, "devkit": save_devkit, "map_out": save_map_out}[form](
        path, coco, rows
    )


DETECTION_FORMS = {
    "results": "results.json",
    "gzip": "results.json.gz",
    "full": "full.json",
    "npz": "archive.npz",
    "yolo": "predicted",
    "devkit": "devkit",
    "map_out": "detection-results",
}


def content(rows):
    """What rows mean, whatever their ids and order: image size, class name, box, score or crowd."""
    last = rows.scores if hasattr(rows, "scores") else rows.crowd
    columns = (
        rows.images.sizes[rows.image].tolist(),
        [rows.classes.names[label] for label in rows.label],
        (rows.boxes.round(6) + 0.0).tolist(),
        last.tolist(),
    )
    return sorted(zip(*columns, strict=True))


class Files:
    """A scene saved clean, to compare its other forms with."""

    def __init__(self, folder):
        self.folder = folder
        self.coco, self.results = make_scene()
        self.resave()

    def resave(self):
        self.annotations = save(self.folder / "clean-annotations.json", self.coco)
        self.detections = save(self.folder / "clean-results.json", self.results)

    def _path(self, given, clean, name):
        if isinstance(given, list | dict):
            return save(self.folder / name, given)
        return given or clean

    def read(self, annotations=None, detections=None, **options):
        """Read paths or JSON documents. What is left out is the clean file."""
        return formats.read_pair(
            self._path(annotations, self.annotations, "annotations.json"),
            self._path(detections, self.detections, "detections.json"),
            **options,
        )

    def assert_same(self, annotations=None, detections=None, **options):
        read = self.read(annotations, detections, **options)
        for rows, clean in zip(read, self.read(), strict=True):
            assert content(rows) == content(clean)
            assert len(rows.images) == len(clean.images)
        return read

    def open(self, path, **options):
        options = {"images": self.annotations} | options
        return formats.open_for_rescoring(path, self.read()[1].classes, **options)
