"""Experiments on several sources and on video, against what their saved models give."""

import json
from dataclasses import replace

import numpy as np
import pytest
from pytorch_lightning import Trainer

from lightning_ctx import DetectionData, InputError, Rescorer, create_module, formats
from lightning_ctx.metrics.summary import evaluate
from lightning_ctx.rescoring.torch_model import TorchModel
from lightning_ctx.run.experiment import run_experiment
from lightning_ctx.training.config import compose_config
from tests.cli.commands import run as command

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")
QUIET = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}


def run(name, out, *overrides):
    quick = ["recipe.epochs=1", "trainer.accelerator=cpu", "logger=none", "report.resamples=2"]
    run_experiment(compose_config(name, [*quick, f"out={out}", *overrides]))
    return json.loads((out / "metrics.json").read_text())


def ap(annotations, rows):
    return pytest.approx(evaluate(annotations, rows).figures["AP"], abs=1e-4)


def on_test_files(files, order=(0, 1)):
    listed = ",".join(str(files.detections[slot]) for slot in order)
    return f"data.test_annotations={files.annotations}", f"data.test_detections=[{listed}]"


def test_a_fusion_runs_figures_are_those_of_its_model(several_files, more_several_files, tmp_path):
    test = more_several_files
    metrics = run("fusion", tmp_path / "run", *several_files.overrides, *on_test_files(test))
    out, model = tmp_path / "fused.json", tmp_path / "run" / "model"
    command("fuse", model, *test.detections, "--images", test.annotations, "--out", out)
    annotations, (*sources, fused) = formats.read_sources(test.annotations, [*test.detections, out])
    assert metrics["refined"]["AP"] == ap(annotations, fused)
    assert metrics["baseline"]["AP"] == ap(annotations, sources[1])
    assert min(metrics[key]["AP"] for key in ("wbf", "average")) > metrics["baseline"]["AP"] - 0.02
    assert "fusion, tuned WBF" in command("compare", tmp_path / "run")

    tested = (f"checkpoint={tmp_path / 'run'}", *several_files.overrides, *on_test_files(test))
    assert run("fusion", tmp_path / "again", *tested)["refined"] == metrics["refined"]
    swapped = "data.detections=[{1},{0}]".format(*several_files.detections)
    with pytest.raises(InputError, match="trained on other sources"):
        run("fusion", tmp_path / "swapped", *tested[:3], swapped)
    with pytest.raises(InputError):
        run("fusion", tmp_path / "swapped", *several_files.overrides, *on_test_files(test, (1, 0)))


def test_held_out_labels_play_no_part_in_linking(several_files, tmp_path):
    data = DetectionData.from_files(several_files.annotations, several_files.detections)
    truth = json.loads(several_files.annotations.read_text())

    def linking_without_half_the_objects_of(split):
        ids = split.annotations.images.ids
        kept = [row for row in truth["annotations"] if row["image_id"] not in ids or row["id"] % 2]
        (tmp_path / "fewer.json").write_text(json.dumps(truth | {"annotations": kept}))
        return DetectionData.from_files(tmp_path / "fewer.json", several_files.detections).linking

    assert linking_without_half_the_objects_of(data.val) == data.linking
    assert linking_without_half_the_objects_of(data.test) == data.linking
    assert linking_without_half_the_objects_of(data.train) != data.linking


@pytest.mark.parametrize("live", [False, True])
def test_a_video_modules_figures_are_those_of_its_model(live, video_files, tmp_path):
    truth = json.loads(video_files.annotations.read_text())
    for image in truth["images"]:
        image["labelled"] = image["frame_id"] % 3 == 0
    truth["annotations"] = [
        row for row in truth["annotations"] if truth["images"][row["image_id"] - 1]["labelled"]
    ]
    (sparse := tmp_path / "sparse.json").write_text(json.dumps(truth))
    data = DetectionData.from_files(sparse, video_files.detections, video=True, live=live)
    assert sum(len(split.images) for split in (data.train, data.val, data.test)) == 40
    module, trainer = (
        create_module("video", data),
        Trainer(accelerator="cpu", max_epochs=1, **QUIET),
    )
    trainer.fit(module, data)
    (figures,) = trainer.test(module, data, verbose=False)
    predicted = [image for batch in trainer.predict(module, data) for image in batch]
    module.save_model(tmp_path / "model")

    saved = Rescorer.load(tmp_path / "model")
    assert saved.card.video.live == live and saved.card.video.least_continuity > 0
    on_any_frame = replace(saved.card, video=replace(saved.card.video, least_continuity=0))
    model = TorchModel(on_any_frame, saved.model.network)
    _, frames = formats.read_video(sparse, *video_files.detections)
    tested = np.searchsorted(frames.images.ids, data.test.annotations.images.ids)
    expected = {"test_detector": frames, "test": model.rescore_video(frames)}
    expected["test_refined"] = model.rescore_video(frames, refine_boxes=True)
    if not live:
        expected["test_filled"] = model.rescore_video(frames, refine_boxes=True, fill_gaps=True)
    assert {name.partition("/")[0] for name in figures} == set(expected)
    for name, rows in expected.items():
        assert figures[f"{name}/AP"] == ap(data.test.annotations, rows.on_images(tested))
    assert sum(len(image["scores"]) for image in predicted) == len(frames.on_images(tested))


def test_live_and_recorded_runs_have_the_same_test_data():
    live, recorded = (DetectionData.synthetic(60, video=True, live=each) for each in (True, False))
    assert len(live.test.rows()) < len(recorded.test.rows())
    assert live.test.fingerprint == recorded.test.fingerprint


def test_one_long_video_is_tested_in_stretches(video_files, tmp_path, capsys):
    truth = json.loads(video_files.annotations.read_text())
    for frame, image in enumerate(truth["images"]):
        image |= {"video_id": 0, "frame_id": frame}
    (one := tmp_path / "one.json").write_text(json.dumps(truth))
    metrics = run("video", tmp_path / "run", *video_files.overrides, f"data.annotations={one}")
    assert metrics["test_images"] < 50 and "stretches of them are tested" in capsys.readouterr().err
    assert 'id="flicker"' in (tmp_path / "run" / "report.html").read_text()


def test_a_module_refuses_data_that_is_linked_otherwise():
    several, one = DetectionData.synthetic(20, sources=[{}, {}]), DetectionData.synthetic(20)
    with pytest.raises(InputError, match="other sources"):
        Trainer(accelerator="cpu", **QUIET).test(create_module("fusion", several), one)
    with pytest.raises(InputError, match="cannot read several sources"):
        create_module("mlp", several)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"live": True}, "is for video"),
        ({"video": True, "sources": [{}, {}]}, "takes one source"),
        ({"sources": [{}, {"jiter": 1}]}, "data.sources"),
        ({"video": True, "annotations": "a.json"}, "only synthetic video"),
    ],
)
def test_settings_that_do_not_go_together_are_refused(settings, cause):
    with pytest.raises(InputError, match=cause):
        DetectionData.synthetic(20, **settings)
