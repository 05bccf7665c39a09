"""Drawn scenes as an Ultralytics data set, and the package set up to stay off the network."""

import shutil
from pathlib import Path

import matplotlib
import numpy as np

from lightning_ctx.synthetic.drawing import picture
from lightning_ctx.synthetic.scenes import NAMES, SIZE, draw_scene

WIDTH, HEIGHT = 160, 128
SPLITS = {"train": 256, "val": 200, "new": 60}


def offline_environment(folder):
    """Ultralytics fetches a font even when offline, unless its settings folder holds one."""
    settings = folder / "Ultralytics"
    settings.mkdir(parents=True, exist_ok=True)
    font = Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf")
    shutil.copy(font, settings / "Arial.ttf")
    return {"YOLO_OFFLINE": "1", "YOLO_AUTOINSTALL": "0", "YOLO_CONFIG_DIR": str(folder)}


def label_line(name, x, y, width, height):
    shares = np.array([x + width / 2, y + height / 2, width, height]) / SIZE
    return " ".join(map(str, [NAMES.index(name), *shares]))


def save_data_set(folder):
    """`data.yaml` validates on val/images, and `new.yaml` on new/images."""
    random = np.random.default_rng(0)
    for split, count in SPLITS.items():
        for kind in ("images", "labels"):
            (folder / split / kind).mkdir(parents=True)
        for number in range(count):
            scene, stem = draw_scene(random), f"{split}{number:03d}"
            picture(scene).resize((WIDTH, HEIGHT)).save(folder / split / "images" / f"{stem}.png")
            lines = [label_line(*item) for item in scene]
            (folder / split / "labels" / f"{stem}.txt").write_text("\n".join(lines))
    for name, split in (("data.yaml", "val"), ("new.yaml", "new")):
        (folder / name).write_text(
            f"train: train/images\nval: {split}/images\nnames: {list(NAMES)}"
        )


def train(folder):
    """The weights of a YOLOv8n that saw too little to be good, so rescoring has room to gain."""
    from ultralytics import YOLO

    YOLO("yolov8n.yaml").train(
        data=folder / "data.yaml",
        project=folder / "runs",
        name="train",
        imgsz=WIDTH,
        epochs=4,
        batch=8,
        nbs=8,
        warmup_epochs=0,
        optimizer="AdamW",
        lr0=0.003,
        mosaic=0,
        scale=0,
        fliplr=0,
        pretrained=False,
        amp=False,
        val=False,
        plots=False,
        workers=0,
        device="cpu",
    )
    return folder / "runs/train/weights/last.pt"
