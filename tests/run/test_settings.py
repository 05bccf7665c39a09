import json

import pytest
import yaml

from tests.run.jobs import SMALL, Job, command_line, run

BAD = {
    "experiment=nope": "gated_mlp heatmap_fcn",
    "recipe.epoch=3": "'recipe.epoch'. There is no such setting",
    "+recipe.epoch=3": "unknown setting recipe.epoch",
    "recipe.epochs=0": "bad setting recipe.epochs=0",
    "recipe.learning_rate=nan": "bad setting recipe.learning_rate=nan",
    "~recipe.epochs": "recipe.epochs",
    "trainer.max_epochs=3": "one setting",
    "optimizer.name=Adm": "unknown optimizer",
    "+optimizer.beta=1": "bad optimizer settings",
    "recipe.schedule=slow": "one_cycle, constant",
    "+callbacks.mine._target_=nowhere.Mine": "nowhere.Mine",
    "logger=csv +logger.colour=red": "bad logger settings",
    "data.detector.seed=-1": "data.detector.seed=-1",
    "model.network.dropout=2": "model.network.dropout=2",
    "+model.loss.weight=2": "unknown setting model.loss.weight",
    "seed=0,1": "--multirun",
    "seed=${nope}": "bad setting seed",
    "name=../elsewhere": "bad setting name",
    "data=null": "Config group override",
    "data=files": "data.detections=PATH",
    "data=files data.annotations=missing.json data.detections=d.json": "missing.json: No such",
    "data.scenes=1": "too few images",
    "data.only_classes=[zebra]": "no class 'zebra'",
    "model.network.hidden=wide": "bad setting model.network.hidden=wide",
    "+model.network.depth=3": "unknown setting model.network.depth",
    "trainer.devices=0": "bad trainer settings",
    "trainer.precision=64": "choose from 32-true",
    "+trainer.max_step=3": "'max_step'",
    "evaluator=mine": "known: hotcoco",
    "checkpoint=missing.ckpt": "missing.ckpt: No such file",
    "logger.project=a(b": "Quote a value",
}


@pytest.mark.parametrize("overrides", BAD)
def test_a_bad_override_gives_one_message_and_no_folder(overrides, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run(*overrides.split()).fail(BAD[overrides])
    assert not list(tmp_path.iterdir())


def test_diverged_training_says_so_and_reports_nothing(tmp_path):
    run("recipe.learning_rate=1e30", f"out={tmp_path}").fail("training diverged")
    assert not (tmp_path / "metrics.json").exists()


@pytest.mark.parametrize(
    ("overrides", "name"),
    [
        ([], "relation"),
        (["model=mlp"], "mlp"),
        (["experiment=ablation_scale", "model=gated_mlp"], "ablation_scale+gated_mlp"),
    ],
)
def test_a_run_is_named_for_the_model_that_ran(overrides, name, tmp_path):
    Job(command_line, [*SMALL, "logger=none", *overrides, f"out={tmp_path}/${{name}}"]).succeed()
    assert json.loads((tmp_path / name / "metrics.json").read_text())["variant"] == name
    network = yaml.safe_load((tmp_path / name / "config.yaml").read_text())["model"]["network"]
    assert network["key"] == name.split("+")[-1]
