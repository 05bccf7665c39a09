"""What the benchmarks of the papers share: remembered runs, and their changes."""

import json
import sys
import time
from contextlib import redirect_stdout

from benchmarks.measuring import remembered
from benchmarks.sets import data_file, files

WITH_CLASS_VECTORS = ("coco/yolov8n", "coco/detr")


def layout_data(images):
    """Overrides for the simulated detector over so many of COCO's layouts, before splitting."""
    layouts = data_file("coco/train2017-layouts.json.gz")
    return ["data=simulated", f"data.annotations='{layouts}'", f"data.most_images={images}"]


def real_data(name):
    """Overrides to train on a set's `fit` files and test on its `test`."""
    overrides = ["data=files"]
    for split, prefix in (("fit", ""), ("test", "test_")):
        annotations, detections = files(name, split)
        if name in WITH_CLASS_VECTORS:
            detections = data_file(f"{name}.{split}.npz")
        overrides += [f"data.{prefix}annotations='{annotations}'"]
        overrides += [f"data.{prefix}detections='{detections}'"]
    return overrides


def trained_and_tested(name, overrides, images=None):
    """The last epoch's test figures, and the evaluator, which holds the detections.

    With `images`, it trains on a random part of the training images.
    """
    from lightning_ctx.callbacks.evaluator import DetectionEvaluator
    from lightning_ctx.data.datamodule import DetectionData
    from lightning_ctx.data.labelled import Split
    from lightning_ctx.data.splits import random_part
    from lightning_ctx.training.config import compose_config
    from lightning_ctx.training.factory import build_module
    from lightning_ctx.training.settings import run_settings
    from lightning_ctx.training.trainer import build_trainer

    config = compose_config(name, overrides)
    data = DetectionData.from_settings(run_settings(config).data)
    data.train = Split(data.train.source, random_part(data.train.images, images, config["seed"]))
    module, evaluator = build_module(config, data), DetectionEvaluator()
    trainer = build_trainer(config, [evaluator], limit_val_batches=0)
    trainer.fit(module, data)
    return trainer.test(module, data, verbose=False)[0], evaluator


def read_run(folder):
    return json.loads((folder / "metrics.json").read_text()) | {"model": str(folder / "model")}


def experiment(label, name, *overrides):
    """The metrics.json of `run.py experiment=NAME OVERRIDES`, run in this process."""

    def run(folder):
        from lightning_ctx.run.experiment import run_experiment
        from lightning_ctx.training.config import compose_config

        quiet = ["logger=none", "report.resamples=20", f"out='{folder / 'run'}'"]
        start = time.process_time()
        with redirect_stdout(sys.stderr):
            run_experiment(compose_config(name, [*overrides, *quiet]))
        return read_run(folder / "run") | {"cpu_seconds": time.process_time() - start}

    return remembered(label, run)


def change(run, figure, scoring="rescored", against="baseline"):
    """In points out of 100."""
    return 100 * (run[scoring][figure] - run[against][figure])
