"""`fit` and `rescore` as a user types them."""

import json
import shutil

import pytest

from lightning_ctx import Rescorer, formats
from lightning_ctx.core.errors import InputError
from lightning_ctx.fit import held_out
from tests.cli.commands import run
from tests.fit.scenes import QUICK
from tests.formats.models import save_random_model

ONE_EPOCH = [f"--set={each}" for each in (*QUICK, "recipe.epochs=1")]


@pytest.fixture
def no_training(monkeypatch):
    monkeypatch.setattr(held_out, "train_network", lambda *_: pytest.fail("it trained"))


@pytest.fixture
def random_model(coco_files, tmp_path):
    classes = formats.read_annotations(coco_files.annotations).classes
    return save_random_model(tmp_path / "model", classes)


def fit(files, out, *options):
    run("fit", *files.options, "--out", out, *ONE_EPOCH, *options)
    return json.loads((out / "model.json").read_text())


def rescore(files, model, out, *options):
    run("rescore", model, files.detections, "--images", files.annotations, "--out", out, *options)
    return json.loads(out.read_text())


def test_one_seed_gives_one_model(coco_files, tmp_path):
    first, again, other = (
        fit(coco_files, tmp_path / name, "--seed", seed)
        for name, seed in (("first", 0), ("again", 0), ("other", 1))
    )
    assert first == again != other


def test_a_target_a_report_and_keep(coco_files, tmp_path):
    model, page = tmp_path / "model", tmp_path / "held-out.html"
    options = ["--threshold=0.4", "--target=recall=0.6", "--set=report.resamples=100"]
    printed = run(
        "fit", *coco_files.options, "--out", model, "--report", page, *ONE_EPOCH, *options
    )
    card = Rescorer.load(model).card
    measured = card.measured["scores"]
    assert "the detector at 0.4" in printed
    assert measured["thresholds"]["0.4"] == 0.4
    assert measured["at_target"]["figures"]["recall"] == pytest.approx(0.6, abs=0.05)
    assert "held-out images" in page.read_text(encoding="utf-8")

    rows = rescore(coco_files, model, tmp_path / "all.json")
    thresholds = dict(zip(card.classes.ids, card.thresholds_for(), strict=True))
    expected = [row for row in rows if row["score"] >= thresholds[row["category_id"]]]
    assert rescore(coco_files, model, tmp_path / "kept.json", "--keep") == expected
    assert 0 < len(expected) < len(rows)


def test_keep_needs_thresholds(coco_files, random_model, tmp_path):
    with pytest.raises(InputError, match="no thresholds"):
        rescore(coco_files, random_model, tmp_path / "kept.json", "--keep")
    assert not (tmp_path / "kept.json").exists()


@pytest.mark.parametrize(
    ("setting", "images", "groups"), [("data.most_images=4", 4, 4), ("data.group=width", 60, 1)]
)
def test_data_settings_are_obeyed(coco_files, tmp_path, no_training, setting, images, groups):
    measured = fit(coco_files, tmp_path / "model", "--set", setting)["measured"]
    assert (measured["images"], measured["groups"]) == (images, groups)


@pytest.mark.parametrize(
    "setting",
    [
        *("guard.folds=1", "guard.weights=[]", "guard.level=2", "model.network.width=wide"),
        *("data.val_share=0.5", "data.only_classes=[car]", "data.images=x", "checkpoint=x"),
        *("logger=online", "data=synthetic", "threshold=0.5"),
    ],
)
def test_a_bad_or_unused_setting_is_named_and_leaves_nothing(coco_files, tmp_path, setting):
    with pytest.raises(InputError, match=setting.partition("=")[0]):
        fit(coco_files, tmp_path / "model", "--set", setting)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("out", "report", "message"),
    [
        (".", None, "not a saved model"),
        ("notes.txt", None, "is a file"),
        ("notes.txt/model", None, "cannot be written"),
        ("model", "notes.txt/page.html", "cannot be written"),
        ("model", "model/page.html", "nothing but the model"),
        ("model", "page.pdf", "html"),
    ],
)
def test_outputs_are_checked_first(coco_files, tmp_path, no_training, out, report, message):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match=message):
        fit(coco_files, tmp_path / out, *(["--report", tmp_path / report] if report else []))
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_a_folder_that_only_the_system_wrote_in_takes_a_model(coco_files, tmp_path, monkeypatch):
    """Also one that cannot be replaced, as a mount point or the working directory."""
    (tmp_path / ".DS_Store").write_bytes(b"\0")
    (tmp_path / "lost+found").mkdir()
    monkeypatch.chdir(tmp_path)
    fit(coco_files, tmp_path, "--set=data.most_images=4")
    assert Rescorer.load(".").card.measured["images"] == 4


def test_a_picture_is_never_the_output(coco_files, random_model, tmp_path):
    picture = tmp_path / "images" / "1.png"
    picture.parent.mkdir()
    picture.write_bytes(b"a picture")
    with pytest.raises(InputError, match="would replace the input"):
        run(
            "rescore",
            random_model,
            coco_files.detections,
            "--images",
            picture.parent,
            "--out",
            picture,
        )
    assert picture.read_bytes() == b"a picture"


def test_another_models_weights_are_refused(random_model, tmp_path):
    other = save_random_model(tmp_path / "other", Rescorer.load(random_model).classes, seed=1)
    shutil.copy(other / "weights.safetensors", random_model)
    with pytest.raises(InputError, match="not the file that was saved with"):
        Rescorer.load(random_model)
