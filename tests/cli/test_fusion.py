"""Several sources, each in its own form and numbering: read, fitted and fused."""

import json
from dataclasses import replace

import numpy as np
import pytest

from lightning_ctx import formats
from lightning_ctx.core.errors import InputError
from lightning_ctx.fit.fusion import tuned_fusion
from lightning_ctx.rescoring.rescorer import Rescorer
from tests.cli.commands import run
from tests.formats import forms
from tests.formats.forms import content, save
from tests.formats.models import save_random_model

COCO, RESULTS = forms.make_scene()
COCO["categories"] = [row | {"id": 2 * row["id"]} for row in COCO["categories"]]
COCO["annotations"], RESULTS = (
    [row | {"category_id": 2 * row["category_id"]} for row in rows]
    for rows in (COCO["annotations"], RESULTS)
)
YOLO_ROWS = [
    row | {"score": row["score"] / 2, "bbox": [row["bbox"][0] + 2, *row["bbox"][1:]]}
    for row in RESULTS
]
# The third lacks a class and most images.
FEW = [row for row in YOLO_ROWS if row["image_id"] < 6 and row["category_id"] != 4]
FEW = [row | {"score": row["score"] ** 2} for row in FEW]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("fusion")
    save(home / "truth.json", COCO), save(home / "results.json", RESULTS)
    forms.save_yolo(home / "labels", COCO, YOLO_ROWS)
    save(home / "predictions.json", forms.as_ultralytics(COCO, FEW, file_names=True))
    forms.save_pictures(home / "images", COCO)
    truth, sources = formats.read_sources(home / "truth.json", paths(home))
    fusion = tuned_fusion(truth, sources, ["a", "b", "c"]).fusion
    save_random_model(home / "model", sources[0].classes, members=3, fusion=fusion)
    return home


def paths(home):
    return [home / name for name in ("results.json", "labels", "predictions.json")]


def fuse(home, out, *more, images="truth.json", sources=None):
    given = sources or paths(home)
    return run("fuse", home / "model", *given, "--images", home / images, "--out", out, *more)


def test_each_source_has_its_own_numbering(home, capsys):
    truth, sources = formats.read_sources(home / "truth.json", paths(home))
    assert [rows.classes.detector_ids for rows in sources] == [None, (0, 1, 2, 3), (1, 2, 3, 4)]
    assert sources[2].label.tolist() == [row["category_id"] // 2 - 1 for row in FEW]
    assert all(rows.images is truth.images for rows in sources)
    assert "warning" not in capsys.readouterr().err


def test_a_copy_is_refused_in_any_form(home, tmp_path):
    rows = RESULTS[::-1]
    for copy in home / "results.json", forms.save_yolo(tmp_path / "copy", COCO, rows, "{:.4f}"):
        with pytest.raises(InputError, match="holds the same detections as"):
            formats.read_sources(home / "truth.json", [*paths(home), copy])


@pytest.mark.parametrize("images", ["truth.json", "images"])
@pytest.mark.parametrize("name", ["fused.json", "fused.json.gz", "fused.npz", "fused"])
def test_the_output_holds_the_fused_boxes_in_every_form(home, tmp_path, name, images):
    for _ in range(2):  # an earlier result may be replaced
        fuse(home, tmp_path / name, images=images)
    truth, sources = formats.read_sources(home / "truth.json", paths(home))
    fused = content(Rescorer.load(home / "model").fuse_detections(sources))
    written = content(formats.read_detections(tmp_path / name, truth))
    assert [row[:2] for row in written] == [row[:2] for row in fused]
    numbers = ([[*box, score] for _, _, box, score in rows] for rows in (written, fused))
    np.testing.assert_allclose(*numbers, atol=1e-4)


def test_results_have_the_annotations_ids_and_text_counts_from_0(home, tmp_path):
    fuse(home, tmp_path / "fused.json", images="images"), fuse(home, tmp_path / "text")
    rows = json.loads((tmp_path / "fused.json").read_text())
    assert {row["image_id"] for row in rows} == set(range(1, 13))
    assert {row["category_id"] for row in rows} == {2, 4, 6, 8}
    assert set(np.loadtxt(tmp_path / "text/000003.txt")[:, 0]) == {0, 1, 2, 3}


def test_sources_without_rows_are_honest(home, tmp_path):
    (tmp_path / "labels").mkdir()
    empty = [
        save(tmp_path / "results.json", []),
        tmp_path / "labels",
        save(tmp_path / "predictions.json", []),
    ]
    for first, rows in (empty[0], 0), (home / "results.json", len(RESULTS)):
        fuse(home, tmp_path / "text", sources=[first, *empty[1:]])
        assert len(formats.read_pair(home / "truth.json", tmp_path / "text")[1]) == rows


def test_an_archive_gives_the_other_sources_their_sizes(home, tmp_path):
    formats.write_archive(
        tmp_path / "results.npz", formats.read_pair(home / "truth.json", home / "results.json")[1]
    )
    run(
        "fuse",
        home / "model",
        tmp_path / "results.npz",
        *paths(home)[1:],
        "--out",
        tmp_path / "a.json",
    )
    fuse(home, tmp_path / "b.json")
    assert (tmp_path / "a.json").read_text() == (tmp_path / "b.json").read_text()


def test_keep_cuts_at_the_thresholds(home, tmp_path):
    fuse(home, tmp_path / "all.json")
    rows = json.loads((tmp_path / "all.json").read_text())
    card, cut = Rescorer.load(home / "model").card, float(np.median([r["score"] for r in rows]))
    blend = replace(card.moved_blend, thresholds=(cut,) * 4)
    model = save_random_model(
        tmp_path / "model", card.classes, members=3, fusion=card.fusion, moved_blend=blend
    )
    out = tmp_path / "kept.json"
    run("fuse", model, *paths(home), "--images", home / "truth.json", "--keep", "--out", out)
    assert json.loads(out.read_text()) == [row for row in rows if row["score"] >= cut]


def test_no_input_and_no_other_folder_is_replaced(home, tmp_path):
    fuse(home, tmp_path / "edited")
    (tmp_path / "edited/000001.txt").write_text("0 0.5 0.5 0.1 0.1 0.9\n")
    for out, cause in (
        (home / "labels", "would replace the input"),
        (home / "truth.json", "would replace the input"),
        (home / "model/model.json", "would replace the input"),
        (home / "labels/fused", "lies inside the input"),
        (home / "images", "not an earlier result"),
        (tmp_path / "edited", "not an earlier result"),
        (tmp_path / "fused.csv", "name a .json"),
    ):
        with pytest.raises(InputError, match=cause):
            fuse(home, out)


def test_wrong_sources_are_refused(home, tmp_path):
    first, second, third = paths(home)
    for sources, cause in (
        ([first, second], "fuses 3 sources and was given 2"),
        ([second, first, third], "order"),
    ):
        with pytest.raises(InputError, match=cause):
            fuse(home, tmp_path / "out.json", sources=sources)
    with pytest.raises(InputError, match="give them to `fuse`"):
        run("rescore", home / "model", first, "--out", tmp_path / "out.json")
    assert not list(tmp_path.iterdir())


def test_fit_takes_several_sources_and_reports_on_them(home, tmp_path):
    run(
        *("fit", "--annotations", home / "truth.json", "--out", tmp_path / "model"),
        *(f"--detections={path}" for path in paths(home)),
        *("--report", tmp_path / "report.html"),
        *("--set", "recipe.epochs=1", "--set", "report.resamples=2"),
    )
    sources = Rescorer.load(tmp_path / "model").card.fusion.sources
    assert [source.name for source in sources] == list(map(str, paths(home)))
    assert "Fused on held-out images" in (tmp_path / "report.html").read_text()
