"""`export`: the file against `Rescorer` on the model's folder, in Python and in JavaScript."""

import json
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st

from lightning_ctx import Rescorer, formats
from lightning_ctx.cli.export import export
from lightning_ctx.core.detections import Classes, Detections, Images
from lightning_ctx.core.errors import InputError
from lightning_ctx.core.geometry import from_corners
from lightning_ctx.networks import build_network
from lightning_ctx.networks.base import NETWORKS, Network, Prediction
from lightning_ctx.rescoring.card import Blend, ModelCard, Scale
from lightning_ctx.rescoring.export import export_model
from lightning_ctx.rescoring.export_graph import ranking
from lightning_ctx.rescoring.exported_model import ExportedModel
from lightning_ctx.rescoring.saved_model import save_model

FORMAT_1 = Path(__file__).parents[1] / "stored" / "format-1"
NUMBERS = (90, 0, 7)  # the detector's, in another order than the classes
CLASSES = Classes((1, 2, 3), ("a", "b", "c"), (None,) * 3, detector_ids=NUMBERS)
THRESHOLDS = (0.125, 0.5, 0.25)
PARTS = {"rounds": 1, "overlaps": True, "scene": True, "company": True}
SMALL = {"key": "relation", "width": 16, "edge_width": 8, "neighbours": 8, **PARTS}


def saved(folder, card):
    torch.manual_seed(0)
    network = build_network(len(card.classes), **card.network)
    for weights in network.parameters():
        torch.nn.init.normal_(weights, std=0.2)
    save_model(folder / "model", card, network)
    return folder / "model"


@pytest.fixture(scope="module")
def full(tmp_path_factory):
    """A model with every step that a card can ask for, exported to move boxes."""
    logits = np.random.default_rng(0).uniform(0.5, 2, (2, 3, 12)).cumsum(2) - 9
    scale = Scale((0.0, 0.25), start=-8.0, step=1.0, logits=logits.tolist())
    blend = Blend((1.0, 0.5, 0.0), (1.0, 0.8, 1.2), (0.0, 0.3, -0.2), scale, 0.9, THRESHOLDS)
    card = ModelCard(SMALL, CLASSES, False, None, blend, floor=0.1, image_sides=(300.0, 700.0))
    folder = saved(tmp_path_factory.mktemp("export"), card)
    export(folder, file := folder.with_suffix(".onnx"), refine_boxes=True)
    return SimpleNamespace(file=file, graph=ExportedModel.load(file), folder=Rescorer.load(folder))


def random_image(seed, rows, ties):
    """The graph's inputs. With `ties`, scores, sizes and whole boxes repeat."""
    random = np.random.default_rng(seed)
    height, width = random.integers(100, 1200, 2)
    starts, sizes = random.uniform(-0.02, 0.7, (rows, 2)), random.uniform(0, 0.35, (rows, 2))
    scores = random.uniform(random.choice([0, 0.3]), 1, rows)
    if ties:
        starts, sizes, scores = starts.round(1), sizes.round(1), scores.round(1)
    boxes = np.hstack([starts, starts + sizes]) * [width, height, width, height]
    return {
        "boxes": boxes.astype(np.float32),
        "scores": scores.astype(np.float32),
        "labels": random.choice(NUMBERS, rows),
        "image_size": np.array([height, width], np.float32),
    }


def assert_equals_rescorer(outputs, image, rescorer):
    scores, boxes, keep = map(np.asarray, outputs)
    expected = rescorer(image, image["image_size"], refine_boxes=True)
    assert scores == pytest.approx(expected["scores"], abs=1e-5)
    in_image_sizes = 1e-5 * float(image["image_size"].max())  # float32 holds 1,000 pixels to 6e-5
    assert boxes.reshape(-1, 4) == pytest.approx(expected["boxes"], abs=in_image_sizes)
    thresholds = [np.float32(THRESHOLDS[NUMBERS.index(label)]) for label in image["labels"]]
    assert keep.tolist() == (scores >= thresholds).tolist()


@given(
    seed=st.integers(0, 2**32), rows=st.integers(0, 12) | st.integers(0, 300), ties=st.booleans()
)
@example(seed=0, rows=0, ties=False)
@example(seed=0, rows=1, ties=False)
@example(seed=0, rows=127, ties=False)  # with the padding, exactly one block
@example(seed=0, rows=128, ties=False)
@example(seed=0, rows=1000, ties=False)
@example(seed=1, rows=1000, ties=True)
def test_the_graph_equals_rescorer(full, seed, rows, ties):
    image = random_image(seed, rows, ties)
    assert_equals_rescorer(full.graph.run(**image), image, full.folder)


@given(seed=st.integers(0, 2**32), rows=st.integers(2, 150))
def test_the_order_of_rows_changes_nothing(full, seed, rows):
    def by_content(image):  # identical rows may swap their answers, as one has to rank first
        columns = [image["boxes"], image["scores"], image["labels"], *full.graph.run(**image)]
        return sorted(np.column_stack(columns).tolist())

    image, order = random_image(seed, rows, True), np.random.default_rng(seed).permutation(rows)
    shuffled = image | {name: image[name][order] for name in ("boxes", "scores", "labels")}
    np.testing.assert_allclose(by_content(shuffled), by_content(image), rtol=1e-6, atol=1e-6)


@given(seed=st.integers(0, 2**32), rows=st.integers(1, 200), ties=st.booleans())
def test_the_graphs_ranking_is_that_of_detections(seed, rows, ties):
    image = random_image(seed, rows, ties)
    corners, scores, labels = image["boxes"], image["scores"], image["labels"] % 3
    columns = np.zeros(rows, int), labels, from_corners(corners.astype(float)), scores.astype(float)
    expected = Detections(Images.numbered(np.ones((1, 2))), CLASSES, *columns).ranking()
    with torch.compiler.set_stance("force_eager"):
        found = ranking(*map(torch.from_numpy, (corners, scores, labels)))
    assert found.tolist() == expected.tolist()


@pytest.mark.parametrize("label", [-1, 1, 8, 91, 2**63 - 1])
def test_an_unknown_label_stops_the_graph(full, label):
    image = random_image(0, 5, False)
    image["labels"][3] = label
    with pytest.raises(Exception, match="a_label_is_not_among_the_models_classes"):
        full.graph.run(**image)


def test_the_file_is_standard_onnx_and_names_no_local_file(full):
    model = onnx.load(full.file)
    onnx.checker.check_model(model, full_check=True)
    assert [(opset.domain, opset.version) for opset in model.opset_import] == [("", 18)]
    assert not model.functions
    assert [path.name for path in sorted(full.file.parent.iterdir())] == ["model", "model.onnx"]
    for trace in (".py", "pkg.torch", str(full.file.parent), str(Path(torch.__file__).parent)):
        assert trace.encode() not in full.graph.content

    session = full.graph.session
    assert [(v.name, v.type, v.shape) for v in session.get_inputs() + session.get_outputs()] == [
        ("boxes", "tensor(float)", ["rows", 4]),
        ("scores", "tensor(float)", ["rows"]),
        ("labels", "tensor(int64)", ["rows"]),
        ("image_size", "tensor(float)", [2]),
        ("new_scores", "tensor(float)", ["rows"]),
        ("new_boxes", "tensor(float)", ["rows", 4]),
        ("keep", "tensor(bool)", ["rows"]),
    ]


def test_the_file_runs_from_javascript(full):
    node = shutil.which("node")
    if not node or subprocess.run([node, "-e", "require.resolve('onnxruntime-web')"]).returncode:
        pytest.skip("needs Node.js, with onnxruntime-web in a folder of NODE_PATH")
    images = [random_image(0, rows, ties) for rows in (0, 1, 60, 1000) for ties in (False, True)]
    command = [node, Path(__file__).with_name("run_in_node.cjs"), full.file]
    given = json.dumps(images, default=np.ndarray.tolist)
    results = json.loads(subprocess.check_output(command, input=given, text=True))
    for outputs, image in zip(results, images, strict=True):
        assert_equals_rescorer(outputs, image, full.folder)


def test_a_format_1_model_gives_its_scores_and_keeps_every_row():
    exported = export_model(FORMAT_1 / "relation")
    _, detections = formats.read_pair(FORMAT_1 / "annotations.json", FORMAT_1 / "detections.npz")
    rescored = exported.rescore(detections)
    assert rescored.scores == pytest.approx(
        np.load(FORMAT_1 / "expected.npz")["relation"], abs=1e-5
    )
    assert rescored.boxes is detections.boxes
    image = random_image(0, 9, False) | {"labels": np.ones(9, np.int64)}
    _, boxes, keep = exported.run(**image)
    assert keep.all() and np.array_equal(boxes, image["boxes"])
    with pytest.raises(InputError, match="exported without --refine-boxes"):
        exported.rescore(detections, refine_boxes=True)


def test_a_model_that_keeps_the_scores_still_has_its_thresholds(tmp_path, capsys):
    unexportable = {"key": "mlp", "hidden": 2}
    card = ModelCard(unexportable, CLASSES, True, None, None, thresholds=THRESHOLDS)
    export(saved(tmp_path, card), tmp_path / "kept.onnx", refine_boxes=True)
    assert "leaves scores and boxes as they are" in capsys.readouterr().err
    for rows in (0, 1, 50):
        image = random_image(0, rows, ties=True)
        outputs = ExportedModel.load(tmp_path / "kept.onnx").run(**image)
        assert np.array_equal(outputs[0], image["scores"])
        assert_equals_rescorer(outputs, image, Rescorer.load(tmp_path / "model"))


@pytest.mark.parametrize(
    ("name", "cause"), [("gated_mlp", "class vectors"), ("recurrent", "any number of rows")]
)
def test_a_model_that_cannot_be_exported_is_refused_by_name(tmp_path, capfd, name, cause):
    with pytest.raises(InputError, match=f"'{name}' cannot be exported.*{cause}"):
        export(FORMAT_1 / name, tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())
    assert capfd.readouterr() == ("", "")


def test_a_graph_that_differs_from_torch_is_not_written(tmp_path, monkeypatch):
    class TracedWrongly(Network):
        def __init__(self, classes):
            super().__init__(classes)
            self.unused = torch.nn.Parameter(torch.zeros(1))

        def predict(self, batch):
            return Prediction(batch.scores * (0.5 if torch.compiler.is_exporting() else 1))

    monkeypatch.setitem(NETWORKS, "wrong", TracedWrongly)
    card = replace(ModelCard.unguarded({"key": "wrong"}, CLASSES, False), moved_blend=None)
    with pytest.raises(InputError, match=r"'wrong' cannot be exported.*differs from torch by 0\.5"):
        export(saved(tmp_path, card), tmp_path / "model.onnx")
    assert not (tmp_path / "model.onnx").exists()


@pytest.mark.parametrize(
    ("out", "message"), [("model.json", "ends in .onnx"), ("model/file.onnx", "beside it")]
)
def test_an_unfit_output_is_refused(tmp_path, out, message):
    with pytest.raises(InputError, match=message):
        export(tmp_path / "model", tmp_path / out)
