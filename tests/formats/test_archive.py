import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from lightning_ctx import InputError, formats
from lightning_ctx.core.detections import Classes
from lightning_ctx.formats import archive
from tests.formats.forms import changed, content, save_npz


@pytest.fixture
def vectors(files):
    return np.random.default_rng(0).random((len(files.results), 4)).astype(np.float16)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", [np.float16, ">f4", np.float64])
@pytest.mark.parametrize("class_ids", [[1, 2, 3, 4], [4, 2, 9, 1, 3]])
def test_class_vectors_follow_their_rows_and_classes(
    files, vectors, monkeypatch, order, dtype, class_ids
):
    monkeypatch.setattr(archive, "VALUES_AT_ONCE", 28)
    stored = np.c_[vectors, np.ones((60, 5))][:, np.array(class_ids) - 1].astype(dtype, order=order)
    rows = files.results[:10] + changed(files.results[10:15], image_id=99) + files.results[15:]
    path = save_npz(files.folder / "d.npz", rows, class_scores=stored, class_ids=class_ids)
    read = files.read(None, path)[1].class_scores
    assert read.dtype == np.float16
    assert np.array_equal(read, np.delete(vectors, range(10, 15), axis=0))


def test_float32_vectors_are_never_held_whole(files, monkeypatch):
    monkeypatch.setattr(archive, "VALUES_AT_ONCE", 1 << 16)
    ids = range(1, 401)
    files.coco["categories"] += [{"id": id, "name": f"c{id}"} for id in ids[4:]]
    stored = np.zeros((12_000, 400), np.float32)
    path = save_npz(files.folder / "d.npz", files.results * 200, class_scores=stored, class_ids=ids)
    tracemalloc.start()
    files.read(files.coco, path)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert stored.nbytes / 2 < peak < stored.nbytes


def test_a_written_archive_needs_no_other_file(files, vectors):
    detections = replace(files.read()[1], class_scores=vectors)
    formats.write_archive(files.folder / "d.npz", detections)
    again = files.open(files.folder / "d.npz", images=None).detections
    assert content(again) == content(detections)
    assert np.array_equal(again.class_scores, vectors)
    assert np.array_equal(np.load(files.folder / "d.npz")["class_scores"], vectors)


def test_a_stored_archive_of_format_one_still_reads():
    classes = Classes((1, 3), ("cat", "zèbre"), (None, None))
    path = Path(__file__).with_name("format-1.npz")
    rows = formats.open_for_rescoring(path, classes, images=None).detections
    assert rows.images.file_names[rows.image].tolist() == ["a.jpg", "b.jpg", "b.jpg"]
    assert content(rows) == [
        ([64, 48], "zèbre", [1, 2, 30, 40], 0.75),
        ([100, 80], "cat", [5.5, 6, 20, 10], 0.5),
        ([100, 80], "zèbre", [50, 40, 8, 9], 0.125),
    ]
    assert rows.class_scores.tolist() == [[0.25, 0.75], [0.5, 0], [0.0625, 0.125]]


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"format": 2}, "archive format 2 is unknown"),
        ({"score": np.array([{}] * 60)}, "pickled objects, which are never loaded"),
        ({"bbox": np.zeros((59, 4))}, r"`bbox` has shape \(59, 4\), not 60 x 4"),
        ({"class_scores": np.zeros((60, 4))}, "no `class_ids`"),
        ({"class_scores": np.zeros((60, 3)), "class_ids": [1, 2, 3, 4]}, "not 60 x 4"),
        ({"class_scores": np.zeros((60, 3)), "class_ids": [1, 2, 3]}, "row 3: class 4 is not in"),
        ({"class_scores": np.zeros((60, 4)), "class_ids": [1, 2, 2, 4]}, "holds 2 twice"),
        ({"category_id": np.full(60, 1.5)}, "not a whole number"),
    ],
)
def test_faulty_archives(files, arrays, cause):
    with pytest.raises(InputError, match=cause):
        files.read(None, save_npz(files.folder / "d.npz", files.results, **arrays))


@pytest.mark.parametrize("value", [np.nan, -0.5, 1.5])
def test_a_bad_class_score_names_its_row(files, vectors, value):
    vectors[41, 2] = value
    more = {"class_scores": vectors, "class_ids": [1, 2, 3, 4]}
    with pytest.raises(InputError, match="row 42: the class score"):
        files.read(None, save_npz(files.folder / "d.npz", files.results, **more))
