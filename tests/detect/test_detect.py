import shutil

import numpy as np
import pytest
import torch
from PIL import Image

from benchmarks.detect import STORED_SETTINGS, gaps
from lightning_ctx import InputError, formats
from lightning_ctx.detect import Detector
from tests.cli.commands import run
from tests.formats.models import save_random_model

transformers = pytest.importorskip("transformers")
NAMES = ("cat", "dog", "owl")


@pytest.fixture(scope="module")
def detr(shared):
    from huggingface_hub import hf_hub_download

    name = "facebook/detr-resnet-50"
    try:
        hf_hub_download(name, "model.safetensors")
    except Exception as error:
        pytest.skip(f"cannot download {name}: {type(error).__name__}")
    return name


def test_detr_gives_the_stored_rows_and_rescore_takes_them(shared, detr, tmp_path):
    """On two images. `python -m benchmarks.detect` does all 24."""
    coco, out = shared / "data/coco", tmp_path / "detr.npz"
    for picture in sorted((coco / "images").iterdir())[:2]:
        shutil.copy(picture, tmp_path)
    run("detect", tmp_path, "--model", detr, "--out", out, *STORED_SETTINGS)
    found = gaps(out, coco / "detr.test.npz")
    assert found["bbox"] < 0.1 and found["score"] < 0.001
    assert found["class_scores"] < 0.002  # the stored ones are 0 below 0.001, and float16

    _, detections = formats.read_pair(coco / "annotations.test.json.gz", out)
    model = save_random_model(tmp_path / "model", detections.classes, class_scores=True)
    run("rescore", model, out, "--out", tmp_path / "rescored.npz")
    before, after = np.load(out), np.load(tmp_path / "rescored.npz")
    assert [name for name in before if not np.array_equal(before[name], after[name])] == ["score"]


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """The folder of a DETR with random weights, small enough to run many times."""
    folder = tmp_path_factory.mktemp("tiny")
    backbone = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8, 8], depths=[1, 1])
    shape = {"layers": 1, "ffn_dim": 16, "attention_heads": 2}
    config = transformers.DetrConfig(
        backbone_config=backbone,
        d_model=16,
        num_queries=6,
        init_std=0.3,
        id2label=dict(enumerate(NAMES)),
        **{f"{part}_{key}": shape[key] for part in ("encoder", "decoder") for key in shape},
    )
    torch.manual_seed(0)
    transformers.DetrForObjectDetection(config).save_pretrained(folder)
    size = {"shortest_edge": 32, "longest_edge": 64}
    transformers.DetrImageProcessorPil(size=size).save_pretrained(folder)
    return folder


@pytest.fixture
def pictures(tmp_path):
    folder, random = tmp_path / "pictures", np.random.default_rng(0)
    (folder / "day one").mkdir(parents=True)
    for number in range(20):
        pixels = random.integers(256, size=(40, 50 + 10 * (number % 2), 3), dtype=np.uint8)
        picture = Image.fromarray(pixels).convert(("RGB", "L", "RGBA", "P")[number % 4])
        picture.save(folder / ("day one" * (number < 5)) / f"été {number:02d}.PNG")
    return folder


@pytest.fixture
def detect(tiny, pictures):
    def command(name, *options):
        run("detect", pictures, "--model", tiny, "--out", pictures.parent / name, *options)
        return dict(np.load(pictures.parent / name))

    return command


def assert_same(one, other):
    assert one.keys() == other.keys()
    for name, values in one.items():
        close = pytest.approx(values, abs=1e-3) if values.dtype.kind == "f" else values
        assert np.all(other[name] == close), name


def test_rows_are_the_models_own_whatever_the_batch(detect, tiny, pictures):
    alone = detect("alone.npz")
    assert_same(alone, detect("batched.npz", "--batch-size", 4))
    assert tuple(alone["class_names"]) == NAMES
    assert len(alone["score"]) == 20 * 6

    inputs = transformers.DetrImageProcessorPil.from_pretrained(tiny)(
        Image.open(pictures / "été 08.PNG"), return_tensors="pt"
    )
    with torch.no_grad():
        output = transformers.DetrForObjectDetection.from_pretrained(tiny)(**inputs)
    scores = output.logits[0].softmax(-1)[:, :-1]
    order = scores.amax(1).argsort(descending=True)
    x, y, w, h = (output.pred_boxes[0, order] * torch.tensor([50, 40, 50, 40])).numpy().T
    rows = alone["image_id"] == "été 08"
    assert alone["class_scores"][rows] == pytest.approx(scores[order].numpy(), abs=0.01)
    assert alone["bbox"][rows] == pytest.approx(np.c_[x - w / 2, y - h / 2, w, h], abs=0.2)


def test_an_interrupted_run_goes_on_where_it_stopped(detect, pictures, monkeypatch):
    whole, forward, seen = detect("whole.npz"), Detector.__call__, []

    def stop_at_the_twelfth(self, pixels):
        seen.append(len(pixels))
        if len(seen) == 12:
            raise OSError("stopped")
        return forward(self, pixels)

    monkeypatch.setattr(Detector, "__call__", stop_at_the_twelfth)
    for options, images_run in ([], 12), (["--max-detections", 2], 20):
        seen.clear()
        with pytest.raises(OSError, match="stopped"):
            detect(f"{images_run}.npz")
        assert not (pictures.parent / f"{images_run}.npz").exists()
        result = detect(f"{images_run}.npz", *options)
        assert len(seen) == 12 + images_run  # parts made with other settings are not used
        if options:
            assert len(result["score"]) == 20 * 2
        else:
            assert_same(whole, result)
    assert not list(pictures.parent.glob(".*"))


def test_a_score_that_nothing_reaches_gives_an_empty_archive(detect):
    archive = detect("empty.npz", "--min-score", 1)
    assert archive["class_scores"].shape == (0, 3)
    assert len(archive["image_ids"]) == 20


def test_refusals(detect, pictures, tmp_path):
    with pytest.raises(InputError, match=r"name an \.npz file"):
        detect("out.json")
    with pytest.raises(InputError, match="cannot use the device 'abacus'"):
        detect("out.npz", "--device", "abacus")
    with pytest.raises(InputError, match="cannot be loaded as an object detector"):
        detect("out.npz", "--model", pictures)
    broken = pictures / "été 08.PNG"
    broken.write_bytes(broken.read_bytes()[:500])
    with pytest.raises(InputError, match=r"08\.PNG: cannot be read as an image"):
        detect("out.npz")
    assert not (tmp_path / "out.npz").exists()
