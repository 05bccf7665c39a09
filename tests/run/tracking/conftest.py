import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
VARIANTS = ("mlp", "gated_mlp", "ablation_spatial")


class OfflineRun:
    """A run's log, read back with W&B's own reader."""

    def __init__(self, folder):
        self.folder = folder
        (self.file,) = folder.glob("wandb/offline-run-*/*.wandb")
        command = [sys.executable, "-m", "wandb", "leet", "inspect", "--json", self.file]
        environment = os.environ | {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false"}
        lines = subprocess.check_output(command, env=environment).splitlines()
        self._records = [json.loads(line) for line in lines]
        self.header = self.records("run")[-1]
        self.config = self.header["config"]["update"]
        self.history = [record["item"] for record in self.records("history")]
        updates = [record.get("update", {}) for record in self.records("summary")]
        self.summary = {key: value for update in updates for key, value in update.items()}

    def records(self, kind):
        return [record[kind] for record in self._records if record["type"] == kind]

    def file_of(self, key):
        return json.loads((self.file.parent / "files" / self.summary[f"{key}.path"]).read_text())


@pytest.fixture(scope="session")
def read_run():
    return OfflineRun


@pytest.fixture(scope="session")
def sweep(tmp_path_factory):
    """The folder of a real sweep of three variants and three seeds, at a small size."""
    out, home = tmp_path_factory.mktemp("sweep"), tmp_path_factory.mktemp("home")
    small = ["data.scenes=100", "recipe.epochs=2", "report.resamples=100", "trainer=cpu"]
    small.append("+trainer.log_every_n_steps=1")
    jobs = [f"experiment={','.join(VARIANTS)}", "seed=0,1,2", f"out={out}"]
    done = subprocess.run(
        [sys.executable, ROOT / "run.py", "-m", *jobs, *small],
        env=os.environ | {"HOME": str(home)},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert not list(home.rglob("wandb")), "W&B wrote outside the runs' folders"
    return out


@pytest.fixture(scope="session")
def runs(sweep):
    return [OfflineRun(path.parent) for path in sorted(sweep.glob("*/metrics.json"))]
