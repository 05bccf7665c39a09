"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

AnnotationsPath = Annotated[
    Path,
    Option(help="The true objects: COCO JSON, data.yaml, or a folder of VOC XML or text labels."),
]
DetectionsPath = Annotated[
    Path,
    Option(help="The detections: COCO or Ultralytics JSON, .npz, a folder of YOLO or VOC text."),
]
BaselinePath = Annotated[
    Path | None, Option(help="Detections to compare with, such as those before rescoring.")
]
ImagesPath = Annotated[
    Path | None,
    Option(
        help="The images, for their sizes: a folder, a list file, a COCO file, or one size such "
        "as 640x480. A list or a split's folder also limits the annotations to that split."
    ),
]
ClassesPath = Annotated[
    Path | None, Option(help="Class names in the detector's order, one a line, or a data.yaml.")
]
Group = Annotated[
    str | None,
    Option(
        help="What marks near-copy images: an image field, or a regular expression whose first "
        "group is taken from the file name. Default: the video_id field."
    ),
]
