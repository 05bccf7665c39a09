import os
import signal
import subprocess
import sys
from functools import partial

import pytest
import wandb

from lightning_ctx.core.errors import InputError
from lightning_ctx.core.run_files import RunMetrics
from lightning_ctx.report.analysis import analyse
from lightning_ctx.run.tracking.wandb_run import WandbRun
from lightning_ctx.training.config import compose_config
from tests.metrics.sets import at_random, favour_first_of_each_cell
from tests.run.jobs import run, signal_at

STEP = "lightning_ctx.callbacks.epoch_loss.EpochLoss.on_train_batch_end"


def test_the_summary_is_the_chosen_epochs_not_the_last(tmp_path, read_run):
    truth, before = at_random(0)
    analysis = analyse(truth, favour_first_of_each_cell(before), before, resamples=100)
    metrics = RunMetrics(
        variant="a name/with spaces",
        seed=0,
        simulated=False,
        upper_bound=True,
        test_data="digest",
        baseline=analysis.before.evaluation.figures,
        rescored=analysis.after.evaluation.figures,
    )
    rows = [{"epoch": 1, "val/AP": 0.5}, {"epoch": 2, "val/AP": 0.4}]
    (tmp_path / "model").mkdir()
    (tmp_path / "model" / "model.json").write_text("{}")
    config = compose_config("mlp", ["data.annotations=a.json", f"logger.tags=[{'x' * 100}]"])
    environment = dict(os.environ)

    tracked = WandbRun(tmp_path, config, simulated=False)
    tracked.start("a group")
    for row in rows:
        tracked.logger.log_metrics(row)
    tracked.log_results(metrics, analysis, rows[0] | {"val/APl": None}, tmp_path / "model")
    tracked.finish(failed=True)
    tracked.finish()

    logged = read_run(tmp_path)
    assert (logged.summary["epoch"], logged.summary["val/AP"]) == (1, 0.5)
    assert logged.summary["gain/AP_low"] == analysis.interval.low
    assert "upper_bound" in logged.header["tags"]
    assert logged.records("exit")[0]["exit_code"] == 1
    assert dict(os.environ) == environment


def test_online_without_a_login_is_refused_and_never_prompts(tmp_path, monkeypatch):
    asked = []
    monkeypatch.setattr("wandb.login", lambda **options: asked.append(options["prompt"]))
    monkeypatch.setattr("wandb.init", lambda **_: pytest.fail("it went on without a login"))
    with pytest.raises(InputError, match="wandb login"):
        WandbRun(tmp_path, compose_config("mlp", ["logger=online"]), False).start("a group")
    assert asked == [False]


def pretend_to_be_online(stop=None):
    """W&B stays offline, and prints what an online run would have been asked."""
    init = wandb.init

    def offline_init(**options):
        started = init(**options | {"mode": "offline", "resume": None})
        print(f"asked: {options['id']} {options['resume']}; got: {started.id}", flush=True)
        return started

    wandb.login, wandb.init = lambda **_: True, offline_init
    if stop:
        signal_at(signal.SIGTERM, STEP, stop)


@pytest.mark.parametrize(("logger", "epochs"), [("online", [2]), ("offline", [1, 2])])
def test_a_stopped_run_goes_on_in_one_wandb_run(logger, epochs, tmp_path, read_run):
    command = (f"logger={logger}", f"out={tmp_path}")
    first = run(*command, prepare=partial(pretend_to_be_online, stop=6)).wait().output
    first_id = first.partition("asked: None None; got: ")[2].split()[0]
    second = run(*command, prepare=pretend_to_be_online).succeed().output
    assert (f"asked: {first_id} allow" in second) == (logger == "online")
    # Online, the server has the first epoch already. Offline, a new run takes the old one's place.
    assert [row["epoch"] for row in read_run(tmp_path).history if "val/AP" in row] == epochs


def test_error_reporting_is_off():
    script = "import lightning_ctx.run.tracking, wandb; print(wandb.env.error_reporting_enabled())"
    environment = {name: value for name, value in os.environ.items() if "WANDB" not in name}
    assert subprocess.check_output([sys.executable, "-c", script], env=environment) == b"False\n"
