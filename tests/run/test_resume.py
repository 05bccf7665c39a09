import os
import signal
from functools import partial
from importlib import import_module
from pathlib import Path

import pytest
import torch
from filelock import FileLock

from tests.run.jobs import contents, figures, limit_file_size, run, signal_at

# Dropout, cuts and mirroring all draw random numbers, which a resumed run must draw alike.
RANDOM = ("recipe.dropout=0.3", "recipe.cut_share=0.3", "data.flip=true")
STEP = "lightning_ctx.callbacks.epoch_loss.EpochLoss.on_train_batch_end"
EPOCH = "lightning_ctx.callbacks.history.History.on_train_epoch_end"
MOMENTS = {
    "building the cache": ("lightning_ctx.data.labelled.make_targets", 1),
    "before the first save": (STEP, 1),
    "within an epoch": (STEP, 7),
    "after validation": (EPOCH, 1),
    "after the last validation": (EPOCH, 2),
    "writing a checkpoint": ("pathlib.Path.write_bytes", 6),
    "saving the model": ("lightning_ctx.modules.base.save_model", 1),
    "before the figures": ("lightning_ctx.run.results.write_atomic", 1),
}


def results(folder):
    names = ("metrics.json", "history.csv", "model/weights.safetensors")
    return {name: (folder / name).read_bytes() for name in names}


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    run(*RANDOM, f"out={folder}").succeed()
    return folder


@pytest.mark.parametrize("moment", MOMENTS)
def test_a_killed_run_ends_as_an_unbroken_one(moment, unbroken, tmp_path):
    command = (*RANDOM, "checkpoint_every=3", f"out={tmp_path}/run", f"data.cache={tmp_path}/cache")
    killed = run(*command, prepare=partial(signal_at, signal.SIGKILL, *MOMENTS[moment])).wait()
    assert killed.status == -signal.SIGKILL, killed.output
    saved = (tmp_path / "run/checkpoints/last.ckpt").exists()
    assert ("Continuing from" in run(*command).succeed().output) == saved
    assert results(tmp_path / "run") == results(unbroken)
    assert not list(tmp_path.rglob(".partial-*"))


@pytest.mark.parametrize(
    ("number", "step"), [(signal.SIGTERM, 2), (signal.SIGINT, 6), (signal.SIGTERM, 4)]
)
def test_a_signal_saves_and_the_same_command_continues(
    number, step, unbroken, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    stopped = run(*RANDOM, prepare=partial(signal_at, number, STEP, step)).wait()
    assert stopped.status == 128 + number
    assert f"saved at step {step};" in stopped.output and "Traceback" not in stopped.output
    (folder,) = tmp_path.glob("runs/*")
    assert torch.load(folder / "checkpoints/last.ckpt", weights_only=True)["global_step"] == step
    assert "Continuing from" in run(*RANDOM).succeed().output
    assert results(folder) == results(unbroken)


def test_a_stopped_sweep_skips_its_finished_jobs_and_keeps_one_wandb_run_each(tmp_path):
    command = ("seed=0,1", "logger=offline", f"out={tmp_path}", "-m")
    stopped = run(*command, prepare=partial(signal_at, signal.SIGTERM, STEP, 8 + 5)).wait()
    assert stopped.status == 128 + signal.SIGTERM
    assert len(list(tmp_path.glob("*/metrics.json"))) == 1
    output = run(*command).succeed().output
    assert output.count("already finished") == output.count("Continuing from") == 1
    for folder in (tmp_path.glob("*-seed0-*"), tmp_path.glob("*-seed1-*")):
        assert len(list(next(folder).glob("wandb/offline-run-*"))) == 1


def test_a_full_disk_leaves_the_last_checkpoint_to_continue_from(unbroken, tmp_path):
    command = (*RANDOM, f"out={tmp_path}")
    run(*command, prepare=partial(signal_at, signal.SIGTERM, STEP, 5)).wait()
    before = contents(tmp_path / "checkpoints")
    run(*command, prepare=partial(limit_file_size, 100_000)).fail("last.ckpt: File too large")
    assert contents(tmp_path / "checkpoints") == before
    run(*command).succeed()
    assert results(tmp_path) == results(unbroken)


def test_a_finished_run_is_never_overwritten(unbroken):
    before = contents(unbroken)
    assert "already finished" in run(*RANDOM, f"out={unbroken}").succeed().output
    run(*RANDOM, "seed=1", f"out={unbroken}").fail("holds a run of other settings")
    assert contents(unbroken) == before


def edit_source(module, copy):
    source = import_module(f"lightning_ctx.networks.{module}")
    copy.write_text(Path(source.__file__).read_text() + "# edited\n")
    source.__file__ = str(copy)


def test_an_edit_to_the_models_code_makes_a_new_run(unbroken, tmp_path):
    def after_editing(module):
        prepare = partial(edit_source, module, tmp_path / f"{module}.py")
        return run(*RANDOM, f"out={unbroken}", prepare=prepare)

    after_editing("thesis").fail("or model code")
    after_editing("summaries").fail("or model code")
    assert "already finished" in after_editing("heatmap").succeed().output


def test_a_folder_of_other_files_or_of_a_running_job_is_refused(tmp_path):
    with FileLock(tmp_path / ".lock"):
        run(f"out={tmp_path}").fail("another run is writing here")
    (tmp_path / "notes.txt").write_text("mine")
    run(f"out={tmp_path}").fail("is not empty and holds no run")


def test_two_runs_that_start_together_on_a_cold_cache_both_succeed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for job in [run("data.cache=cache"), run("data.cache=cache")]:
        job.succeed()
    first, second = tmp_path.glob("runs/*")
    assert results(first) == results(second)


@pytest.mark.parametrize("path", ["", "checkpoints/last.ckpt"])
def test_testing_a_checkpoint_gives_its_runs_figures(path, unbroken, tmp_path):
    output = run(*RANDOM, f"checkpoint={unbroken / path}", f"out={tmp_path}").succeed().output
    assert "Training" not in output
    assert figures(tmp_path) == figures(unbroken)


class Payload:
    def __init__(self, folder):
        self.folder = str(folder)

    def __reduce__(self):
        return os.mkdir, (self.folder,)


def test_a_checkpoint_that_cannot_serve_is_refused(unbroken, tmp_path):
    good, bad = unbroken / "checkpoints/last.ckpt", tmp_path / "bad.ckpt"
    testing = partial(run, *RANDOM, f"out={tmp_path}/run")
    testing("experiment=mlp", f"checkpoint={good}").fail("holds another network")
    testing("data.only_classes=[car]", f"checkpoint={good}").fail("other classes")

    content, checkpoint = good.read_bytes(), torch.load(good, weights_only=True)
    middle = len(content) // 2
    for damaged in (content[:middle], content[:middle] + b"\xff" * 8 + content[middle + 8 :]):
        bad.write_bytes(damaged)
        testing(f"checkpoint={bad}").fail("damaged")
    torch.save(checkpoint | {"extra": Payload(tmp_path / "ran")}, bad)
    testing(f"checkpoint={bad}").fail("not a lightning-ctx checkpoint")
    checkpoint["callbacks"]["History"]["chosen_weights"].popitem()
    torch.save(checkpoint, bad)
    testing(f"checkpoint={bad}").fail("do not fit this network")
    checkpoint["lightning_ctx"]["format"] = 99
    torch.save(checkpoint, bad)
    testing(f"checkpoint={bad}").fail("checkpoint format 99 is unknown")
    assert list(tmp_path.iterdir()) == [bad]
