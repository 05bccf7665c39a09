"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

AnnotationsPath = Annotated[
    Path,
    Option(
        help="The true objects: COCO JSON, data.yaml, VOC XML, YOLO labels or MOTChallenge text."
    ),
]
FORMS = "COCO or Ultralytics JSON, .npz, a folder of YOLO or VOC text, or MOTChallenge text"
DetectionsPath = Annotated[Path, Option(help=f"The detections: {FORMS}.")]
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
CLASSES_HELP = "Class names in the detector's order, one a line, or a data.yaml."
ClassesPath = Annotated[Path | None, Option(help=CLASSES_HELP)]
ClassesPaths = Annotated[
    list[Path] | None, Option(help=f"{CLASSES_HELP} Once for all sources, or once for each.")
]
LabelledFrames = Annotated[
    bool, Option("--video", help="The images are frames: count only those that have labels.")
]
Keep = Annotated[
    bool, Option("--keep", help="Drop the rows under the thresholds that `fit` chose.")
]
Group = Annotated[
    str | None,
    Option(
        help="What marks near copies, or a video's frames: an image field, or a regular "
        "expression whose first group is taken from the file name. Default: the video_id field."
    ),
]
