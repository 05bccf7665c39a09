"""Stored networks and runs with settings that the first release did not have."""

import json
from pathlib import Path

import numpy as np
import pytest

from lightning_ctx import Rescorer, formats
from lightning_ctx.report.runs import read_runs
from lightning_ctx.run.experiment import run_experiment
from lightning_ctx.training.checkpoint_files import read_checkpoint
from lightning_ctx.training.config import compose_config
from tests.cli.commands import run as printed_by

FIRST, STORED = (Path(__file__).parent / name for name in ("format-1", "format-2"))
FILES = FIRST / "annotations.json", FIRST / "detections.npz"
OVERRIDES = [
    *("data=files", f"data.annotations={FILES[0]}", f"data.detections={FILES[1]}"),
    *("model.network.width=8", "model.network.edge_width=4", "report.resamples=2", "logger=none"),
]


@pytest.mark.parametrize(
    "name", ["run/model", "structured/gated_mlp", "structured/single_fc", "structured/pairwise_mlp"]
)
def test_a_stored_model_gives_its_scores_and_boxes(name):
    rows = Rescorer.load(STORED / name).rescore(formats.read_pair(*FILES)[1], refine_boxes=True)
    expected = np.load(STORED / "expected-later.npz")[name]
    assert rows.scores == pytest.approx(expected[:, 4], abs=1e-4)
    assert rows.boxes == pytest.approx(expected[:, :4], abs=1e-3)


def test_a_stored_runs_checkpoint_gives_its_figures(tmp_path):
    run = STORED / "run"
    own = ["model.network.neighbours=4", f"checkpoint={run}", f"out={tmp_path}"]
    run_experiment(compose_config("relation", [*OVERRIDES, *own]))
    found, expected = (json.loads((at / "metrics.json").read_text()) for at in (tmp_path, run))
    assert expected["refined"] != expected["baseline"]
    for figure in ("AP", "moLRP", "LaECE"):
        assert found["refined"][figure] == pytest.approx(expected["refined"][figure], abs=1e-4)


def test_compare_reads_a_stored_runs_metrics_and_resamples():
    metrics = json.loads((STORED / "run/metrics.json").read_text())
    gain = 100 * (metrics["rescored"]["AP"] - metrics["baseline"]["AP"])
    assert f"{gain:+.2f}" in printed_by("compare", STORED / "run")
    assert set(read_runs([STORED / "run"])[0].details.scorings) == {
        "baseline",
        "rescored",
        "refined",
    }


def test_a_checkpoint_trains_on_with_the_defaults_of_its_day(tmp_path):
    earlier = read_checkpoint(FIRST / "last.ckpt")
    epochs = earlier["lightning_ctx"]["config"]["recipe"]["epochs"] + 1
    more = [f"ckpt_path={FIRST / 'last.ckpt'}", f"recipe.epochs={epochs}", f"out={tmp_path}"]
    run_experiment(compose_config("relation", [*OVERRIDES, *more]))
    later = read_checkpoint(tmp_path / "checkpoints/last.ckpt")
    config = later["lightning_ctx"]["config"]
    assert later["global_step"] > earlier["global_step"]
    assert (config["model"]["network"]["neighbours"], config["optimizer"]["lr"]) == (8, 1e-2)
