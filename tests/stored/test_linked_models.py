"""Stored models of fusion and of video. Their rows depend on how linking works, too."""

from pathlib import Path

import numpy as np
import pytest

from lightning_ctx import Rescorer, formats

STORED = Path(__file__).parent / "format-2"


def fused():
    rescorer = Rescorer.load(STORED / "fusion")
    fitted = rescorer.card.fusion.sources
    paths = [STORED / f"{source.name}.npz" for source in fitted]
    numberings = [source.classes for source in fitted]
    return rescorer.fuse_detections(formats.open_for_fusing(paths, numberings, images=None))


def steadied():
    rescorer, path = Rescorer.load(STORED / "video"), STORED / "frames.npz"
    given = formats.open_for_rescoring(path, rescorer.classes, images=None, video=True)
    return rescorer.rescore(given.detections, refine_boxes=True, fill_gaps=True)


@pytest.mark.parametrize(("name", "apply"), [("fusion", fused), ("video", steadied)])
def test_a_stored_model_gives_its_rows(name, apply):
    rows, expected = apply(), np.load(STORED / "expected-linked.npz")[name]
    found = np.column_stack([rows.image, rows.label, rows.boxes, rows.scores])
    assert found == pytest.approx(expected, abs=1e-3)
