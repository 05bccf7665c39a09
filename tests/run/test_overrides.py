"""The overrides that users of Hydra and Lightning type."""

import csv
import json
import signal
from functools import partial

import pytest
import torch

from lightning_ctx.training.config import compose_config
from tests.run.jobs import Job, figures, run, signal_at

STEP = "lightning_ctx.callbacks.epoch_loss.EpochLoss.on_train_batch_end"


def rows(path):
    with path.open() as file:
        return list(csv.DictReader(file))


def checkpoint(folder):
    return torch.load(folder / "checkpoints/last.ckpt", weights_only=True)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("recipe.epochs=3", "trainer.max_epochs=3"),
        ("recipe.learning_rate=0.5", "optimizer.lr=0.5"),
        ("recipe.weight_decay=0.5", "optimizer.weight_decay=0.5"),
        ("recipe.schedule=constant", "scheduler=constant"),
    ],
)
def test_both_names_of_a_setting_give_one_config(one, other):
    assert compose_config("mlp", [one]) == compose_config("mlp", [other]) != compose_config("mlp")


@pytest.mark.parametrize(
    ("overrides", "steps", "validated"),
    [
        ("+trainer.accumulate_grad_batches=2", [2, 4], [True, True]),
        ("+trainer.limit_train_batches=3 +trainer.num_sanity_val_steps=1", [3, 6], [True, True]),
        ("+trainer.max_steps=6", [4, 6], [True, False]),
        ("+trainer.check_val_every_n_epoch=2", [4, 8], [False, True]),
        ("+trainer.val_check_interval=3 +trainer.enable_progress_bar=true", [4, 8], [True, True]),
        ("+trainer.limit_val_batches=0 +trainer.enable_checkpointing=false", [4, 8], [False] * 2),
        ("+trainer.overfit_batches=1 +trainer.limit_test_batches=1", [1, 2], [True, True]),
        ("+trainer.gradient_clip_val=1 trainer.precision=bf16-mixed", [4, 8], [True, True]),
    ],
)
def test_a_trainer_argument_is_obeyed(overrides, steps, validated, tmp_path):
    run(*overrides.split(), f"out={tmp_path}").succeed()
    history = rows(tmp_path / "history.csv")
    assert [int(row["step"]) for row in history] == steps
    assert [bool(row.get("val/AP")) for row in history] == validated
    assert figures(tmp_path)["rescored"]["AP"] > 0.3


def test_accumulated_steps_resume_exactly(tmp_path):
    command = ("+trainer.accumulate_grad_batches=2", "recipe.dropout=0.3")
    run(*command, f"out={tmp_path}/whole").succeed()
    stop = partial(signal_at, signal.SIGTERM, STEP, 5)
    assert "saved at step 3" in run(*command, f"out={tmp_path}/cut", prepare=stop).wait().output
    run(*command, f"out={tmp_path}/cut").succeed()
    for name in ("history.csv", "model/weights.safetensors"):
        assert (tmp_path / "cut" / name).read_bytes() == (tmp_path / "whole" / name).read_bytes()


def test_a_fast_dev_run_tries_every_stage_and_writes_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    output = run("+trainer.fast_dev_run=true", "logger=offline").succeed().output
    assert "test images" in output and not list(tmp_path.iterdir())


def test_the_csv_logger_has_the_historys_figures(tmp_path):
    run("logger=csv", "+trainer.log_every_n_steps=1", f"out={tmp_path}").succeed()
    logged = rows(tmp_path / "csv/version_0/metrics.csv")
    for name in ("train/loss", "val/AP", "gate/car"):
        series = [(float(row["epoch"]), float(row[name])) for row in logged if row[name]]
        history = rows(tmp_path / "history.csv")
        assert series == [(float(row["epoch"]), float(row[name])) for row in history]
    assert [float(row["epoch"]) for row in logged if row["train/lr"]] == [1] * 4 + [2] * 4
    assert float(logged[-1]["test/AP"]) == figures(tmp_path)["rescored"]["AP"]


def test_the_tensorboard_logger_has_them_too(tmp_path):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    run("logger=tensorboard", f"out={tmp_path}").succeed()
    logged = events.EventAccumulator(str(tmp_path / "tensorboard")).Reload().Scalars("val/AP")
    expected = [float(row["val/AP"]) for row in rows(tmp_path / "history.csv")]
    assert [event.value for event in logged] == pytest.approx(expected)


def test_callbacks_stop_a_run_for_good_and_save_in_its_folder(tmp_path):
    command = ("callbacks=[early_stopping,model_checkpoint]", "recipe.epochs=9", f"out={tmp_path}")
    command += ("callbacks.early_stopping.patience=1", "+callbacks.early_stopping.min_delta=1")
    stop = partial(signal_at, signal.SIGKILL, "lightning_ctx.run.results.write_atomic", 1)
    run(*command, prepare=stop).wait()
    run(*command).succeed()
    assert len(rows(tmp_path / "history.csv")) == 2
    assert len(list(tmp_path.glob("checkpoints/epoch=*.ckpt"))) == 1


@pytest.mark.parametrize(
    ("overrides", "last_rate"),
    [
        ("scheduler=step scheduler.step_size=1", 1e-4),
        ("scheduler=cosine", 0),
        ("scheduler=plateau", 1e-2),
    ],
)
def test_the_optimizer_and_the_scheduler_are_those_named(overrides, last_rate, tmp_path):
    run("optimizer=sgd", "optimizer.lr=1e-2", *overrides.split(), f"out={tmp_path}").succeed()
    group = checkpoint(tmp_path)["optimizer_states"][0]["param_groups"][0]
    assert (group["momentum"], group["lr"]) == (0.9, pytest.approx(last_rate))


def test_ckpt_path_trains_on_in_a_new_run(tmp_path):
    constant = "recipe.schedule=constant"
    run(constant, f"out={tmp_path}/two").succeed()
    run(constant, "recipe.epochs=3", f"out={tmp_path}/three").succeed()
    more = partial(run, constant, "recipe.epochs=3", f"ckpt_path={tmp_path}/two")
    more(f"out={tmp_path}/more").succeed()
    assert rows(tmp_path / "more/history.csv") == rows(tmp_path / "three/history.csv")
    more("optimizer.lr=0.5", f"out={tmp_path}/x").fail("goes on with recipe.learning_rate=0.005")
    more("data.val_share=0.3", f"out={tmp_path}/x").fail("validated on other images")


def break_the_network():
    from lightning_ctx.networks.thesis import GatedMlp

    GatedMlp.logits = lambda self, features: features @ features


def test_a_bug_in_a_network_shows_its_traceback(tmp_path):
    job = run(f"out={tmp_path}/run", prepare=break_the_network).wait()
    assert job.status == 1 and "Traceback" in job.output and "features @ features" in job.output
    assert not list(tmp_path.iterdir())


def command(*arguments):
    import sys

    from lightning_ctx.cli import main

    sys.argv = ["lightning-ctx", *map(str, arguments)]
    main()


def test_one_process_works_inside_a_slurm_allocation(coco_files, tmp_path):
    sbatch = {"SLURM_NTASKS": "4", "SLURM_PROCID": "0", "SLURM_JOB_NAME": "job"}
    run(f"out={tmp_path}/run", environment=sbatch).succeed()
    fit = ("fit", *coco_files.options, "--set=recipe.epochs=1", "--out", tmp_path / "model")
    Job(command, *fit, environment=sbatch).succeed()
    assert json.loads((tmp_path / "model/model.json").read_text())["measured"]


def test_fit_says_when_training_diverges(coco_files, tmp_path):
    fit = ("fit", *coco_files.options, "--set=recipe.learning_rate=1e30", "--out", tmp_path / "m")
    Job(command, *fit).fail("training diverged")
    assert not list(tmp_path.iterdir())


def stopped_fit(*arguments):
    signal_at(signal.SIGTERM, STEP, 2)
    command("fit", *arguments)


def test_a_terminated_fit_does_not_end_with_status_zero(coco_files, tmp_path):
    job = Job(stopped_fit, *coco_files.options, "--out", tmp_path / "model").wait()
    assert job.status == 128 + signal.SIGTERM and not list(tmp_path.iterdir())


@pytest.mark.parametrize("words", [["--version"], ["run", "--version"]])
def test_the_version(words):
    from lightning_ctx import __version__

    assert Job(command, *words).succeed().output == f"lightning-ctx {__version__}\n"


def test_the_gpu_trainer_asks_for_a_gpu(tmp_path):
    assert compose_config("mlp", ["trainer=gpu"])["trainer"]["accelerator"] == "gpu"
    if not torch.cuda.is_available() and not torch.backends.mps.is_available():
        run("trainer.accelerator=gpu", f"out={tmp_path}").fail("bad trainer settings")
