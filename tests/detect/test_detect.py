import numpy as np
import pytest
import torch
from PIL import Image, ImageOps

from lightning_ctx import InputError, formats
from lightning_ctx.core.geometry import to_corners
from lightning_ctx.detect import Detector, Settings, View, detect_folder
from tests.cli.commands import run
from tests.detect.tiny import BY_SIDES, NAMES, PADDED, QUERIES, SQUARE, save_tiny, transformers
from tests.formats.models import save_random_model


@pytest.fixture(scope="module")
def detr(shared):
    from huggingface_hub import hf_hub_download

    pytest.importorskip("timm")
    name = "facebook/detr-resnet-50"
    try:
        hf_hub_download(name, "model.safetensors")
    except Exception as error:
        pytest.skip(f"cannot download {name}: {type(error).__name__}")
    return name


def test_detr_gives_the_stored_rows_and_rescore_takes_them(shared, detr, tmp_path):
    coco, out = shared / "data/coco", tmp_path / "detr.npz"
    # Resized here, as the stored rows' pictures were: torchvision's rounding varies by release.
    path, size = min((coco / "images").iterdir()), (480, 640)
    picture = Image.open(path)
    picture.resize(size, Image.Resampling.BILINEAR).save(tmp_path / f"{path.stem}.png")
    run("detect", tmp_path, "--model", detr, "--out", out, "--short-side", 480, "--long-side", 800)
    found, stored = np.load(out), dict(np.load(coco / "detr.test.npz"))
    stored["bbox"] = stored["bbox"] * np.tile(np.divide(size, picture.size), 2)
    rows = np.flatnonzero(stored["image_id"] == found["image_id"][0])
    rows = rows[np.argsort(-stored["score"][rows])][:20]
    # The stored boxes are rounded to 0.1, and their class scores are 0 below 0.001.
    for name, gap in {"category_id": 0, "bbox": 0.1, "score": 1e-3, "class_scores": 2e-3}.items():
        assert found[name][:20] == pytest.approx(stored[name][rows], abs=gap), name

    classes = formats.read_annotations(coco / "annotations.test.json.gz").classes
    model = save_random_model(tmp_path / "model", classes, class_scores=True)
    run("rescore", model, out, "--out", tmp_path / "rescored.npz")
    after = np.load(tmp_path / "rescored.npz")
    assert [name for name in found if not np.array_equal(found[name], after[name])] == ["score"]


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return save_tiny(tmp_path_factory.mktemp("tiny"), "detr", BY_SIDES)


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


def test_rows_are_the_same_whatever_the_batch(detect):
    alone = detect("alone.npz")
    assert_same(alone, detect("batched.npz", "--batch-size", 4))
    assert tuple(alone["class_names"]) == NAMES
    assert len(alone["score"]) == 20 * QUERIES


def post_processed(model, picture, frame):
    """The rows that transformers' own guide would give, best first."""
    processor = transformers.AutoImageProcessor.from_pretrained(model)
    inputs = processor(Image.open(picture), return_tensors="pt")
    with torch.no_grad():
        output = transformers.AutoModelForObjectDetection.from_pretrained(model)(**inputs)
    [rows] = processor.post_process_object_detection(output, threshold=0, target_sizes=[frame])
    order = rows["scores"].argsort(descending=True, stable=True)
    return {name: values[order].numpy() for name, values in rows.items()}


@pytest.mark.parametrize(
    ("kind", "preprocessing", "rows", "frame"),
    [
        ("detr", BY_SIDES, QUERIES, (40, 80)),
        ("detr", PADDED, QUERIES, (40, 80)),
        ("conditional_detr", BY_SIDES, QUERIES * len(NAMES), (40, 80)),
        ("deformable_detr", PADDED, QUERIES * len(NAMES), (40, 80)),
        ("rt_detr", SQUARE, QUERIES, (40, 80)),
        ("rf_detr", SQUARE, QUERIES, (40, 80)),
        # These never see where the padding starts, so their boxes are shares of the square.
        ("rt_detr", PADDED, QUERIES, (80, 80)),
        ("yolos", PADDED, QUERIES, (80, 80)),
    ],
)
def test_rows_are_those_of_the_models_own_post_processing(
    tmp_path, kind, preprocessing, rows, frame
):
    model, picture = save_tiny(tmp_path / "model", kind, preprocessing), tmp_path / "one.png"
    Image.fromarray(np.random.default_rng(0).integers(256, size=(40, 80, 3), dtype="u1")).save(
        picture
    )
    options = ("--min-score", 0, "--max-detections", rows)
    run("detect", tmp_path, "--model", model, "--out", tmp_path / "out.npz", *options)
    found, wanted = np.load(tmp_path / "out.npz"), post_processed(model, picture, frame)
    assert len(found["score"]) == rows
    assert found["category_id"].tolist() == wanted["labels"].tolist()
    assert found["score"] == pytest.approx(wanted["scores"], abs=1e-6)
    assert to_corners(found["bbox"]) == pytest.approx(wanted["boxes"], abs=1e-3)
    own_class = found["class_scores"][np.arange(rows), found["category_id"]]
    assert own_class == pytest.approx(found["score"], abs=1e-3)


def test_rows_of_an_output_that_names_no_class_are_left_out(pictures, tmp_path):
    model = save_tiny(tmp_path / "model", "conditional_detr", BY_SIDES, ("N/A", "dog", "owl"))
    run("detect", pictures, "--model", model, "--out", tmp_path / "out.npz", "--min-score", 0)
    found = np.load(tmp_path / "out.npz")
    assert np.bincount(found["category_id"]).tolist() == [0, 20 * QUERIES, 20 * QUERIES]


def test_an_interrupted_run_goes_on_where_it_stopped(detect, pictures, monkeypatch):
    whole, forward, seen = detect("whole.npz"), Detector.__call__, []

    def stop_at_the_twelfth(self, inputs):
        seen.append(len(inputs.pixel_values))
        if len(seen) == 12:
            raise OSError("stopped")
        return forward(self, inputs)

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


def test_a_views_rows_are_those_of_the_changed_picture_mapped_back(tiny, tmp_path):
    picture = Image.fromarray(np.random.default_rng(0).integers(256, size=(40, 80, 3), dtype="u1"))
    changed = Image.new("RGB", (80, 40), "gray")
    changed.paste(ImageOps.mirror(picture).resize((40, 20), Image.Resampling.BILINEAR))
    found = []
    for image, view in ((picture, View(mirrored=True, scale=0.5)), (changed, View())):
        image.save(tmp_path / "one.png")
        detect_folder(tmp_path, str(tiny), tmp_path / "out.npz", Settings(view=view), 1, "cpu")
        found.append(dict(np.load(tmp_path / "out.npz")))
    left, top, right, bottom = np.minimum(2 * to_corners(found[1]["bbox"]), [80, 40, 80, 40]).T
    mapped_back = np.column_stack([80 - right, top, 80 - left, bottom])
    assert to_corners(found[0]["bbox"]) == pytest.approx(mapped_back)
    assert np.array_equal(found[0]["score"], found[1]["score"])
