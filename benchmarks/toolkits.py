"""One set in each form through fit, rescore and evaluate: python -m benchmarks.toolkits

YOLO labels cannot mark difficult objects, so they leave them out, as Ultralytics' VOC set does.
The gain is therefore given against the form's own annotations and against the COCO ones.
"""

import json
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

from benchmarks import saving
from benchmarks.measuring import cli, print_markdown, remembered
from benchmarks.sets import files
from lightning_ctx import formats

SET = "voc2007/ncnn"


def as_coco(folder, split):
    return files(SET, split)


def as_ultralytics_json(folder, split):
    """Images go by their file stems, which are not the annotations' ids."""
    objects, rows = formats.read_pair(*files(SET, split))
    images = replace(objects.images, ids=objects.images.ids.argsort())
    return (
        saving.coco_file(folder / f"{split}.json", replace(objects, images=images)),
        saving.ultralytics_json(folder / f"predictions.{split}.json", rows),
    )


def as_yolo_folders(folder, split):
    objects, rows = formats.read_pair(*files(SET, split))
    saving.blank_pictures(folder / "images" / split, objects.images)
    saving.yolo_folder(folder / "labels" / split, objects.take(~objects.crowd))
    data = folder / f"{split}.yaml"
    data.write_text(f"val: images/{split}\nnames: {list(objects.classes.names)}")
    return data, saving.yolo_folder(folder / f"predicted-{split}", rows)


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
