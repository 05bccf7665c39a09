"""The modules and the data under a Trainer of the user's own."""

import csv
import os
import random
from pathlib import Path

import numpy as np
import pytest
import torch
from hydra import compose, initialize_config_dir
from pytorch_lightning import LightningModule, Trainer
from pytorch_lightning.callbacks import EarlyStopping, ModelCheckpoint
from pytorch_lightning.loggers import CSVLogger, WandbLogger

from lightning_ctx import (
    Batching,
    DetectionData,
    DetectionEvaluator,
    InputError,
    Prediction,
    Rescorer,
    create_module,
)
from lightning_ctx.metrics.summary import evaluate
from tests.run.jobs import Job, finish, torchrun_variables
from tests.run.tracking.conftest import OfflineRun
from tests.training.steps import EXPERIMENTS

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")
QUIET = {"accelerator": "cpu", "enable_progress_bar": False, "enable_model_summary": False}
PLAIN = QUIET | {"logger": False, "enable_checkpointing": False}


@pytest.fixture
def data():
    return DetectionData.synthetic(scenes=40)


def follow_the_example(name, folder, logger, **options):
    """The example of docs/lightning.md. Gives the test figures."""
    data = DetectionData.synthetic(scenes=20)
    module = create_module(name, data, fewest_steps=2)
    best = ModelCheckpoint(folder / "checkpoints", monitor="val/AP", mode="max")
    callbacks = [EarlyStopping("val/AP", mode="max"), best]
    trainer = Trainer(
        max_epochs=2, logger=logger, callbacks=callbacks, log_every_n_steps=1, **QUIET, **options
    )
    trainer.fit(module, data)
    (figures,) = trainer.test(module, data, ckpt_path="best", verbose=False)
    images = [image for batch in trainer.predict(module, data) for image in batch]
    assert all(len(image["boxes"]) == len(image["scores"]) > 0 for image in images)

    loaded = type(module).load_from_checkpoint(best.best_model_path, weights_only=True)
    batch = next(iter(data.test_dataloader()))
    assert torch.equal(loaded.eval()(batch).scores, module.eval()(batch).scores)
    assert loaded.hparams == module.hparams
    if name == "oracle_context":
        with pytest.raises(InputError, match="true labels"):
            loaded.save_model(folder / "model")
    else:
        loaded.save_model(folder / "model")
        loaded.save_model(folder / f"model-{trainer.global_rank}")
    return figures


def check_logged(rows):
    names = ("train/loss", "train/loss_step", "train/lr", "val/loss", "val/AP", "val/moLRP")
    series = {name: [float(row[name]) for row in rows if row.get(name)] for name in names}
    assert [len(series[name]) for name in ("train/loss", "val/loss", "val/AP")] == [2, 2, 2]
    assert len(series["train/loss_step"]) == len(series["train/lr"]) >= 4
    assert np.mean(series["train/loss_step"]) == pytest.approx(np.mean(series["train/loss"]), 0.5)
    assert series["val/moLRP"]


def csv_rows(folder):
    with next(folder.rglob("metrics.csv")).open() as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_the_example_runs_with_a_csv_logger(name, tmp_path):
    figures = follow_the_example(name, tmp_path, CSVLogger(tmp_path))
    check_logged(csv_rows(tmp_path))
    assert 0 < figures["test/AP"] <= 1 and 0 < figures["test_detector/AP"] <= 1
    assert name == "oracle_context" or Rescorer.load(tmp_path / "model").card.simulated


def follow_all(folder, kind, devices):
    import wandb

    for name in EXPERIMENTS:
        (home := folder / name).mkdir(exist_ok=True)
        logger = CSVLogger(home) if kind == "csv" else WandbLogger(save_dir=home, offline=True)
        strategy = "ddp" if devices > 1 else "auto"
        figures = follow_the_example(name, home, logger, devices=devices, strategy=strategy)
        torch.save(figures, home / f"figures-{os.environ.get('RANK', 0)}.pt")
        wandb.finish()
    wandb.teardown()


@pytest.mark.parametrize(("kind", "devices"), [("csv", 2), ("wandb", 1), ("wandb", 2)])
def test_the_example_runs_under_ddp_and_with_wandb(kind, devices, tmp_path):
    places = torchrun_variables(devices) if devices > 1 else [{}]
    home = {"HOME": str(tmp_path)}  # W&B keeps its own files there
    jobs = [Job(follow_all, tmp_path, kind, devices, environment=home | each) for each in places]
    finish(jobs)
    for name in EXPERIMENTS:
        folder = tmp_path / name
        figures = [torch.load(path) for path in folder.glob("figures-*.pt")]
        assert figures == [figures[0]] * devices and figures[0]["test/AP"] > 0
        assert not (folder / "model-1").exists()  # only the first process writes
        if kind == "csv":
            check_logged(csv_rows(folder))
        elif name in ("relation", "gated_mlp"):  # reading a run back takes a process
            check_logged(OfflineRun(folder).history)


def test_the_test_figures_are_those_of_the_saved_model(coco_files, tmp_path):
    data = DetectionData.from_files(coco_files.annotations, coco_files.detections)
    module, trainer = create_module("relation", data), Trainer(max_epochs=2, **PLAIN)
    trainer.fit(module, data)
    (figures,) = trainer.test(module, data, verbose=False)
    module.save_model(tmp_path / "model")
    given = data.test.detections(data.test.rows())
    rescored = Rescorer.load(tmp_path / "model").rescore(given)
    for prefix, detections in (("test", rescored), ("test_detector", given)):
        expected = evaluate(data.test.annotations, detections, "pycocotools").figures["AP"]
        assert figures[f"{prefix}/AP"] == pytest.approx(expected, abs=1e-6)
    assert figures["test/AP"] != figures["test_detector/AP"]

    predicted = {one["image_id"]: one for batch in trainer.predict(module, data) for one in batch}
    for image, image_id in enumerate(given.images.ids):
        scores = rescored.scores[rescored.image == image]
        assert predicted[image_id]["scores"].numpy() == pytest.approx(scores, abs=1e-4)


def test_a_limit_on_batches_counts_no_unseen_object_as_missed(data, monkeypatch):
    module, evaluator = create_module("relation", data), DetectionEvaluator()
    monkeypatch.setattr(module.network, "images_at_once", 2)
    trainer = Trainer(limit_test_batches=1, callbacks=[evaluator], **PLAIN)
    (figures,) = trainer.test(module, data, verbose=False)
    two = evaluator.split
    expected = evaluate(two.annotations, two.detections(two.rows())).figures["AP"]
    assert len(two.images) == 2 and figures["test_detector/AP"] == pytest.approx(expected)


def test_nothing_touches_the_global_random_state(tmp_path):
    def state():
        return torch.get_rng_state().tolist(), np.random.get_state()[1].tolist(), random.getstate()

    before, data = state(), DetectionData.synthetic(scenes=30)
    module = create_module("gated_mlp", data)
    trainer = Trainer(max_epochs=1, **PLAIN)
    trainer.fit(module, data)
    trainer.save_checkpoint(tmp_path / "last.ckpt")
    type(module).load_from_checkpoint(tmp_path / "last.ckpt").save_model(tmp_path / "model")
    Rescorer.load(tmp_path / "model")
    assert state() == before


@pytest.mark.parametrize(
    "options",
    [{}, {"accumulate_grad_batches": 2}, {"limit_train_batches": 3}],
    ids=str,
)
def test_lightnings_own_resume_is_exact(options, data, tmp_path):
    def train(checkpoint=None, callbacks=()):
        module = create_module("gated_mlp", data, images_per_step=7)
        arguments = PLAIN | {"enable_checkpointing": bool(callbacks), "callbacks": list(callbacks)}
        Trainer(max_epochs=3, **arguments, **options).fit(module, data, ckpt_path=checkpoint)
        return module.state_dict()

    unbroken = train(callbacks=[ModelCheckpoint(tmp_path, "{epoch}", save_top_k=-1)])
    torch.testing.assert_close(train(tmp_path / "epoch=0.ckpt"), unbroken, rtol=0, atol=0)


def test_a_module_is_not_tested_on_images_that_it_trained_on(data, tmp_path):
    module, trainer = create_module("relation", data), Trainer(max_epochs=1, **PLAIN)
    trainer.fit(module, data)
    trainer.save_checkpoint(tmp_path / "last.ckpt")
    loaded = type(module).load_from_checkpoint(tmp_path / "last.ckpt")

    evaluator, wider = DetectionEvaluator(), DetectionData.synthetic(scenes=40, test_share=0.6)
    Trainer(callbacks=[evaluator], **PLAIN).test(loaded, wider, verbose=False)
    assert (
        evaluator.split.images.tolist() == data.test.images.tolist() != wider.test.images.tolist()
    )
    with pytest.raises(InputError, match="every test image"):
        Trainer(**PLAIN).test(loaded, DetectionData(data.train, test=data.train))


class OwnModule(LightningModule):
    """Knows nothing of `RescoringModule`."""

    def __init__(self):
        super().__init__()
        self.slope, self.batch_sizes = torch.nn.Parameter(torch.ones(())), []

    def training_step(self, batch):
        self.batch_sizes.append(len(batch.scores))
        return self.validation_step(batch)["loss"]

    def validation_step(self, batch):
        scores = batch.scores * self.slope
        loss = ((scores - batch.targets.matched_iou) ** 2 * batch.mask).sum() * batch.share
        return {"loss": loss, "scorings": {"rescored": Prediction(scores)}}

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


@pytest.mark.parametrize(("batching", "sizes"), [(None, [27]), (Batching(10), [9, 9, 9])])
def test_the_data_serves_a_module_of_the_users_own(batching, sizes, data):
    module = OwnModule()
    if batching:
        module.batching = batching
    trainer = Trainer(max_epochs=1, callbacks=[DetectionEvaluator()], **PLAIN)
    trainer.fit(module, data)
    assert module.batch_sizes == sizes and module.slope != 1
    val = data.val
    detector_ap = evaluate(val.annotations, val.detections(val.rows())).figures["AP"]
    assert trainer.callback_metrics["val/AP"].item() == pytest.approx(detector_ap)


def test_the_data_needs_no_trainer(data):
    loaders = (data.train_dataloader(), data.val_dataloader(), data.test_dataloader())
    assert [sum(len(batch.scores) for batch in loader) for loader in loaders] == [27, 5, 8]


@pytest.mark.parametrize(
    "overrides",
    [
        {"hidden": 5, "lr": 0.5, "optimizer": "sgd"},
        {"network": {"hidden": 5}, "learning_rate": 0.5, "optimizer": "sgd"},
        {"model.network.hidden": 5, "optimizer": {"name": "SGD", "lr": 0.5, "momentum": 0.9}},
    ],
    ids=str,
)
def test_overrides_in_any_spelling_reach_the_module(overrides, data):
    module, trainer = create_module("mlp", data, **overrides), Trainer(max_steps=1, **PLAIN)
    trainer.fit(module, data)
    (optimizer,) = trainer.optimizers
    assert module.network.context.free[0].out_features == 5
    assert type(optimizer) is torch.optim.SGD and optimizer.param_groups[0]["initial_lr"] == 0.5


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"hiden": 5}, "no setting 'hiden'; known: seed, key, hidden"),
        ({"hidden": -1}, "model.network.hidden=-1"),
        ({"epochs": 5}, "max_epochs"),
        ({"data.flip": True}, "no setting 'data.flip'"),
        ({"lr": 0.1, "learning_rate": 0.2}, "one setting"),
        ({"optimizer": {"name": "os.system"}}, "unknown optimizer"),
    ],
    ids=str,
)
def test_a_bad_override_is_named(overrides, message, data):
    with pytest.raises(InputError, match=message):
        create_module("mlp", data, **overrides)


def test_a_module_refuses_data_that_it_was_not_made_for(data, coco_files):
    module = create_module("mlp", data)
    for other, message in (
        (DetectionData.synthetic(scenes=40, only_classes=["car"]), "other classes"),
        (DetectionData.from_files(coco_files.annotations, coco_files.detections), "class vectors"),
    ):
        with pytest.raises(InputError, match=message):
            Trainer(**PLAIN).test(module, other)


def test_create_module_works_inside_another_hydra_app(data, tmp_path):
    (tmp_path / "mine.yaml").write_text("answer: 42")
    with initialize_config_dir(str(Path(tmp_path)), version_base="1.3"):
        assert create_module("mlp", data).hparams["network"]["key"] == "mlp"
        assert compose("mine").answer == 42
