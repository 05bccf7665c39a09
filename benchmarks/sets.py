"""The six real sets that the benchmarks run on."""

import os
import sys
from pathlib import Path

SHARED = Path(os.environ.get("LIGHTNING_CTX_SHARED", Path(__file__).parents[2] / "shared"))
SETS = (
    "voc2007/ncnn",
    "voc2007/darknet",
    "voc2007/caffe",
    "voc0712/yolox",
    "kitti/frustum",
    "coco/detr",
)


def data_file(name):
    path = SHARED / "data" / name
    if not path.exists():
        print(f"skipped: {path} is missing; set LIGHTNING_CTX_SHARED")
        sys.exit(0)
    return path


def files(name, split):
    """A set's annotations and detections, for the split "fit" or "test"."""
    folder = name.split("/")[0]
    return data_file(f"{folder}/annotations.{split}.json.gz"), data_file(f"{name}.{split}.json.gz")
