"""What a release saved opens in every later one. Never regenerate the files in these folders."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from lightning_ctx import Rescorer, formats
from lightning_ctx.core.errors import InputError
from lightning_ctx.run.experiment import run_experiment
from lightning_ctx.training.checkpoint_files import read_checkpoint
from lightning_ctx.training.config import compose_config

STORED = Path(__file__).parent / "format-1"
FILES = STORED / "annotations.json", STORED / "detections.npz"
EXPECTED = dict(np.load(STORED / "expected.npz"))


@pytest.mark.parametrize(
    "name", ["relation", "mlp", "gated_mlp", "pairwise_mlp", "heatmap_fcn", "recurrent"]
)
def test_a_stored_model_gives_its_scores(name):
    rescored = Rescorer.load(STORED / name).rescore(formats.read_pair(*FILES)[1])
    assert rescored.scores == pytest.approx(EXPECTED[name], abs=1e-4)


def test_a_stored_model_gives_its_boxes():
    rescored = Rescorer.load(STORED / "relation").rescore(formats.read_pair(*FILES)[1], True)
    assert rescored.scores == pytest.approx(EXPECTED["moved_scores"], abs=1e-4)
    assert rescored.boxes == pytest.approx(EXPECTED["moved_boxes"], abs=1e-3)


def test_a_model_of_format_2_gives_its_scores_boxes_and_kept_rows():
    folder, rows = STORED.with_name("format-2"), formats.read_pair(*FILES)[1]
    rescorer, expected = Rescorer.load(folder / "relation"), np.load(folder / "expected.npz")
    rescored, moved = rescorer.rescore(rows), rescorer.rescore(rows, refine_boxes=True)
    assert rescored.scores == pytest.approx(expected["scores"], abs=1e-4)
    assert (rescorer.card.keep(rescored) == expected["keep"]).all()
    assert moved.scores == pytest.approx(expected["moved_scores"], abs=1e-4)
    assert moved.boxes == pytest.approx(expected["moved_boxes"], abs=1e-3)

    images = replace(rows.images, sizes=rows.images.sizes * 4)
    large_and_cut = replace(rows, images=images, boxes=rows.boxes * 4).take(rows.scores >= 0.25)
    found = rescorer.rescore(large_and_cut).scores
    assert found == pytest.approx(expected["large_and_cut"], abs=1e-4)


def test_a_stored_checkpoint_gives_its_figures(tmp_path):
    overrides = ["data=files", f"data.annotations={FILES[0]}", f"data.detections={FILES[1]}"]
    overrides += ["model.network.width=8", "model.network.edge_width=4", "report.resamples=2"]
    overrides += [f"checkpoint={STORED / 'last.ckpt'}", f"out={tmp_path}", "logger=none"]
    run_experiment(compose_config("relation", overrides))
    found, expected = (json.loads((at / "metrics.json").read_text()) for at in (tmp_path, STORED))
    for scoring in ("rescored", "refined"):
        assert expected[scoring] != expected["baseline"]
        for figure in ("AP", "moLRP", "LaECE"):
            assert found[scoring][figure] == pytest.approx(expected[scoring][figure], abs=1e-4)


def test_a_newer_checkpoint_is_refused_by_name(tmp_path):
    checkpoint = read_checkpoint(STORED / "last.ckpt")
    checkpoint["lightning_ctx"]["format"] = 2
    torch.save(checkpoint, tmp_path / "newer.ckpt")
    with pytest.raises(InputError, match="checkpoint format 2 is unknown"):
        read_checkpoint(tmp_path / "newer.ckpt")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 3, "classes": "of a new kind"}, "model format 3 is unknown"),
        ({"network": {"key": "os.system"}}, "unknown network 'os.system'"),
        ({"blend": {"weights": [1], "slopes": [1], "biases": [0]}}, "a value for each class"),
        ({"classes": None}, "damaged"),
    ],
)
def test_a_changed_card_is_refused_by_name(tmp_path, change, message):
    card = shutil.copytree(STORED / "relation", tmp_path / "model") / "model.json"
    card.write_text(json.dumps(json.loads(card.read_text()) | change))
    with pytest.raises(InputError, match=message):
        Rescorer.load(card.parent)


@pytest.mark.parametrize("name", ["model.json", "weights.safetensors"])
def test_a_cut_off_model_is_refused(tmp_path, name):
    file = shutil.copytree(STORED / "relation", tmp_path / "model") / name
    file.write_bytes(file.read_bytes()[:-9])
    with pytest.raises(InputError, match="damaged"):
        Rescorer.load(file.parent)
