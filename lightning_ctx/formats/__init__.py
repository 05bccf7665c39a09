"""Read the files that users have, and write detections back in the form that they came in.

Each format's module turns files into a `Table` in the file's own terms. `join` then puts the table
on shared images and classes, `checks` and `values` refuse bad numbers, and `contradictions`
refuses boxes that do not go with their labels.
"""

from lightning_ctx.formats.archive import write_archive
from lightning_ctx.formats.join.classes import places_by_name
from lightning_ctx.formats.numbering import live_numbers
from lightning_ctx.formats.opening import open_for_fusing, open_for_rescoring
from lightning_ctx.formats.reading import (
    read_annotations,
    read_detections,
    read_pair,
    read_sources,
    read_video,
)
from lightning_ctx.formats.rescoring import OpenDetections, check_output
from lightning_ctx.formats.sources import image_file, input_files, picture_files
from lightning_ctx.formats.writing import check_new_output, write_detections

__all__ = [
    "OpenDetections",
    "check_new_output",
    "check_output",
    "image_file",
    "input_files",
    "live_numbers",
    "open_for_fusing",
    "open_for_rescoring",
    "picture_files",
    "places_by_name",
    "read_annotations",
    "read_detections",
    "read_pair",
    "read_sources",
    "read_video",
    "write_archive",
    "write_detections",
]
