"""`detect` against the stored rows of coco/detr: python -m benchmarks.detect

It needs the `detect` extra, downloads facebook/detr-resnet-50, and takes about half a minute.
"""

import tempfile
from pathlib import Path

import numpy as np

from benchmarks.measuring import cli, print_markdown
from benchmarks.sets import data_file

STORED_SETTINGS = ("--short-side", "480", "--long-side", "800", "--min-score", "0.002")


def gaps(archive, stored):
    """The largest gaps in box, score and class vector. Each row needs a twin of its class."""
    ours, theirs = dict(np.load(archive)), dict(np.load(stored))
    assert np.array_equal(ours["class_ids"], theirs["class_ids"])
    twins = np.empty(len(ours["score"]), np.int64)
    for image in ours["image_ids"]:
        own, other = (np.flatnonzero(side["image_id"] == image) for side in (ours, theirs))
        distances = np.abs(ours["bbox"][own, None] - theirs["bbox"][other]).max(axis=2)
        twins[own] = other[distances.argmin(axis=1)]
        assert np.array_equal(np.sort(twins[own]), other), f"other rows on image {image}"
    assert np.array_equal(ours["category_id"], theirs["category_id"][twins])
    return {
        name: np.abs(ours[name].astype(np.float64) - theirs[name][twins]).max()
        for name in ("bbox", "score", "class_scores")
    }


def main():
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder) / "detr.npz"
        run = cli("detect", data_file("coco/images"), "--out", out, *STORED_SETTINGS)
        found, arrays = gaps(out, data_file("coco/detr.test.npz")), np.load(out)
        rows = [["images", len(arrays["image_ids"])], ["rows", len(arrays["score"])]]
    rows += [[f"largest gap in `{name}`", f"{gap:.2g}"] for name, gap in found.items()]
    rows += [["CPU seconds", f"{run.cpu_seconds:.0f}"]]
    print_markdown("`detect` against coco/detr", ["", "DETR ResNet-50"], rows)


if __name__ == "__main__":
    main()
