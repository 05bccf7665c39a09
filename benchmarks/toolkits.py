"""One set in each form through fit, rescore and evaluate: python -m benchmarks.toolkits

YOLO labels cannot mark difficult objects, so they leave them out, as Ultralytics' VOC set does.
The gain is therefore given against the form's own annotations and against the COCO ones.
"""

import gzip
import json
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.measuring import cli, print_markdown, remembered
from benchmarks.sets import files
from tests.formats import forms

SET = "voc2007/ncnn"


def load(split):
    return [json.loads(gzip.decompress(path.read_bytes())) for path in files(SET, split)]


def as_coco(folder, split):
    return files(SET, split)


def as_ultralytics_json(folder, split):
    """Images go by their file stems, which are not the annotations' ids, and classes from 0."""
    coco, rows = load(split)
    predictions = forms.as_ultralytics(coco, rows, first_class=0)
    number = {image["id"]: number for number, image in enumerate(coco["images"])}.get
    coco["images"] = forms.changed(coco["images"], id=number)
    coco["annotations"] = forms.changed(coco["annotations"], image_id=number)
    paths = folder / f"{split}.json", folder / f"predictions.{split}.json"
    return list(map(forms.save, paths, (coco, predictions)))


def as_yolo_folders(folder, split):
    coco, rows = load(split)
    objects = [row for row in coco["annotations"] if not row["iscrowd"]]
    forms.save_pictures(folder / "images" / split, coco)
    forms.save_yolo(folder / "labels" / split, coco, objects, "{:g}")
    names = [category["name"] for category in coco["categories"]]
    data = folder / f"{split}.yaml"
    data.write_text(f"val: images/{split}\nnames: {names}")
    return data, forms.save_yolo(folder / f"predicted-{split}", coco, rows, "{:g}")


def gains(save, seed, _):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (objects, detections), (truth, before) = save(folder, "fit"), save(folder, "test")
        model, after = folder / "model", folder / f"rescored-{before.name}"
        pair = ["--annotations", objects, "--detections", detections]
        cli("fit", *pair, "--out", model, "--seed", seed)
        cli("rescore", model, before, "--images", truth, "--out", after)
        evaluate = partial(cli, "evaluate", "--json", "--detections", after, "--baseline", before)
        references = truth, files(SET, "test")[0]
        return [json.loads(evaluate("--annotations", path).output) for path in references]


def main():
    rows = []
    for name, save, seed in (
        ("COCO files", as_coco, 0),
        ("COCO files, another seed", as_coco, 1),
        ("Ultralytics JSON", as_ultralytics_json, 0),
        ("YOLO folders", as_yolo_folders, 0),
    ):
        own, coco = remembered(f"toolkits/{save.__name__}/{seed}", partial(gains, save, seed))
        changes = (f"{100 * figures['AP_change']:+.2f}" for figures in (own, coco))
        rows.append([name, f"{100 * own['baseline_AP']:.2f}", *changes])
    header = ["", "detector's AP", "gain", "gain by the COCO annotations"]
    print_markdown(f"{SET} in each form", header, rows)


if __name__ == "__main__":
    main()
