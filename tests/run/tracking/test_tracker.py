import os
import subprocess
import sys

import pytest

from lightning_ctx.core.errors import InputError
from lightning_ctx.report.analysis import analyse
from lightning_ctx.run.tracking import Tracker
from tests.metrics.sets import at_random, favour_first_of_each_cell


def test_the_summary_is_the_chosen_epochs_not_the_last(tmp_path, read_run):
    truth, before = at_random(0)
    analysis = analyse(truth, favour_first_of_each_cell(before), before, resamples=20)
    metrics = {
        "variant": "a name/with spaces",
        "upper_bound": True,
        "baseline": analysis.before.evaluation.figures,
        "rescored": analysis.after.evaluation.figures,
    }
    rows = [{"epoch": epoch, "val/AP": ap, "val/APl": None} for epoch, ap in enumerate((0.5, 0.4))]
    (tmp_path / "model").mkdir()
    (tmp_path / "model" / "model.json").write_text("{}")
    environment = dict(os.environ)

    tracker = Tracker(tmp_path, {"seed": 0}, name="run", group="group", tags=["x" * 100])
    for row in rows:
        tracker.log_epoch(row)
    tracker.log_results(metrics, analysis, rows[0], tmp_path / "model")
    tracker.finish(exit_code=3)
    tracker.finish()

    run = read_run(tmp_path)
    assert (run.summary["epoch"], run.summary["val/AP"]) == (0, 0.5)
    assert run.summary["gain/AP_low"] == analysis.interval.low
    assert run.summary["errors_detector/other"] == analysis.before.errors.shares()[3]
    assert "upper_bound" in run.header["tags"]
    assert run.records("exit")[0]["exit_code"] == 3
    assert dict(os.environ) == environment


def test_disabled_writes_nothing_and_an_unknown_mode_is_refused(tmp_path):
    tracker = Tracker(tmp_path, {}, name="run", group="group", mode="disabled")
    tracker.log_epoch({"epoch": 0})
    tracker.finish()
    with pytest.raises(InputError, match="offline, online, disabled"):
        Tracker(tmp_path, {}, name="run", group="group", mode="on")
    assert not list(tmp_path.iterdir())


def test_online_without_a_login_is_refused_and_never_prompts(tmp_path, monkeypatch):
    asked = []
    monkeypatch.setattr("wandb.login", lambda **options: asked.append(options["prompt"]))
    monkeypatch.setattr("wandb.init", lambda **_: pytest.fail("it went on without a login"))
    with pytest.raises(InputError, match="wandb login"):
        Tracker(tmp_path, {}, name="run", group="group", mode="online")
    assert asked == [False]


def test_error_reporting_is_off():
    script = "import lightning_ctx.run.tracking, wandb; print(wandb.env.error_reporting_enabled())"
    environment = {name: value for name, value in os.environ.items() if "WANDB" not in name}
    assert subprocess.check_output([sys.executable, "-c", script], env=environment) == b"False\n"
