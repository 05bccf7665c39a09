"""Time the Python entries on what `benchmarks.commands` wrote: benchmarks.entries INPUTS MODELS"""

import json
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from benchmarks.fusion_video import live_arrays
from lightning_ctx import DetectionData, Rescorer, create_module, formats
from lightning_ctx.training.config import compose_config
from lightning_ctx.training.trainer import build_trainer

seconds = {}


@contextmanager
def timed(title):
    start = time.process_time()
    yield
    seconds[title] = time.process_time() - start


def live_input(folder, detector):
    """An array for each image, and each one's (height, width)."""
    rows = formats.read_pair(folder / "annotations.json", folder / f"{detector}.json")[1]
    return live_arrays(rows), [(height, width) for width, height in rows.images.sizes.tolist()]


def rescoring(inputs, models):
    first, sizes = live_input(inputs / "voc2007", "ncnn")
    for title, model in (("folder", "model"), ("ONNX file", "model.onnx")):
        rescorer = Rescorer.load(models / model)
        with timed(f"`rescorer(images)`, {title}"):
            rescorer(first, sizes, refine_boxes=True)
        with timed(f"`rescorer(image)` for each, {title}"):
            for image, size in zip(first, sizes, strict=True):
                rescorer(image, size, refine_boxes=True)

    second, rescorer = (
        live_input(inputs / "voc2007", "darknet")[0],
        Rescorer.load(models / "fusion"),
    )
    with timed("`rescorer.fuse(sources)`"):
        rescorer.fuse([first, second], image_sizes=sizes)

    frames = live_input(inputs / "video" / "kitti-car", "yolov3")
    stream = Rescorer.load(models / "live").stream()
    with timed("`stream(frame)` for each"):
        for frame, size in zip(*frames, strict=True):
            stream(frame, size)


def training(folder):
    trainer = build_trainer(compose_config("relation", ["recipe.epochs=1"]))
    with tempfile.TemporaryDirectory() as cache:
        with timed("`DetectionData.from_files`, `create_module`"):
            files = folder / "annotations.json", folder / "ncnn.json"
            data = DetectionData.from_files(*files, cache=cache)
            module = create_module("relation", data)
        with timed("`Trainer`: an epoch, `test` and `predict`"):
            trainer.fit(module, data)
            trainer.test(module, data, verbose=False)
            trainer.predict(module, data)


if __name__ == "__main__":
    inputs, models = map(Path, sys.argv[1:])
    rescoring(inputs, models)
    training(inputs / "voc2007")
    print(json.dumps(seconds))
