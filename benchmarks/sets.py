"""The real sets that the benchmarks run on."""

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
FIELD_SETS = (
    *("field/ppe/yolov8m", "field/street-work/yolov8", "field/blood-cells/yolov8n"),
    *("field/dashcam/yolov5su", "field/football/yolov8n", "field/car-damage/yolo11n"),
    *("field/camera-traps/yolov8s-b", "field/chest-xray/run2", "field/thermal/mbnet"),
    "field/faces/yolov7-face",
)
RECENT_YOLO = "coco/yolov8n"
OTHER_SETS = (
    *(RECENT_YOLO, "video/mot17/frcnn", "video/kitti-car/yolov3"),
    *("video/kitti-3class/pointrcnn", "video/dancetrack/yolox_x"),
)
ONLY_AS_ARCHIVE = (RECENT_YOLO,)


def data_file(name):
    path = SHARED / "data" / name
    if not path.exists():
        print(f"skipped: {path} is missing; set LIGHTNING_CTX_SHARED")
        sys.exit(0)
    return path


def files(name, split):
    """A set's annotations and detections, for the split "fit" or "test"."""
    annotations = data_file(f"{name.rpartition('/')[0]}/annotations.{split}.json.gz")
    suffix = "npz" if name in ONLY_AS_ARCHIVE else "json.gz"
    return annotations, data_file(f"{name}.{split}.{suffix}")
