"""Light commands stay light: each runs for real, and then its imports are listed."""

import pytest

from tests.run.jobs import run, start, succeed

TRAINING = {"pytorch_lightning", "lightning_fabric", "hydra", "omegaconf", "wandb"}
LISTING = "import atexit, sys; atexit.register(lambda: print('\\n', *sys.modules))\n"
COMMAND = "from lightning_ctx.cli import main; main()"
LIVE = """
from lightning_ctx import Rescorer
import numpy as np
found = {"boxes": np.array([[1.0, 2, 30, 40]]), "scores": np.array([0.5]), "labels": np.array([1])}
Rescorer.load("run/model")([found], image_sizes=[(128, 128)])
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory, coco_files):
    folder = tmp_path_factory.mktemp("imports")
    run("experiment=relation", *coco_files.overrides, f"out={folder}/run").succeed()
    return folder


def imported(folder, code, *arguments):
    output = succeed(start("-c", LISTING + code, *arguments, folder=folder))
    modules = {name.partition(".")[0] for name in output.splitlines()[-1].split()}
    assert "lightning_ctx" in modules
    return modules


def test_rescoring_imports_no_training_library(folder, coco_files):
    files = (coco_files.detections, "--images", coco_files.annotations, "--out", "rescored.json")
    assert not imported(folder, COMMAND, "rescore", "run/model", *files) & TRAINING
    assert not imported(folder, LIVE) & TRAINING


def test_evaluate_and_help_import_no_torch(tmp_path, coco_files):
    for arguments in (["--help"], ["fit", "--help"], ["evaluate", *coco_files.options]):
        assert not imported(tmp_path, COMMAND, *arguments) & {"torch", *TRAINING}
    assert "torch" not in imported(tmp_path, COMMAND, "run", "--help")
