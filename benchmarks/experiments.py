"""What the benchmarks of the papers share: remembered runs, and their changes."""

import json
import sys
import time
from contextlib import redirect_stdout

from benchmarks.measuring import remembered


def read_run(folder):
    return json.loads((folder / "metrics.json").read_text()) | {"model": str(folder / "model")}


def experiment(label, name, *overrides):
    """The metrics.json of `run.py experiment=NAME OVERRIDES`, run in this process."""

    def run(folder):
        from lightning_ctx.run.experiment import run_experiment
        from lightning_ctx.training.config import compose_config

        quiet = ["logger=none", "report.resamples=20", f"out='{folder / 'run'}'"]
        start = time.process_time()
        with redirect_stdout(sys.stderr):
            run_experiment(compose_config(name, [*overrides, *quiet]))
        return read_run(folder / "run") | {"cpu_seconds": time.process_time() - start}

    return remembered(label, run)


def change(run, figure, scoring="rescored", against="baseline"):
    """In points out of 100."""
    return 100 * (run[scoring][figure] - run[against][figure])
