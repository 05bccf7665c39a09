"""`Rescorer.fuse` on live predictions."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
import torch

from lightning_ctx import InputError
from lightning_ctx.synthetic.scenes import CLASSES
from tests.rescoring.linked import SIZE, fusion_of, linked_rescorer, tables, two_sources
from tests.rescoring.rescorers import THRESHOLDS, random_rescorer, with_card

IMAGES = 4
SIZES = [SIZE] * IMAGES
BACKWARDS = tuple(reversed(range(len(CLASSES))))  # the second source's numbering
EMPTY = np.empty((0, 6))


@pytest.fixture(scope="module")
def sources():
    first, second = two_sources(IMAGES, seed=0)
    return [first, replace(second, classes=replace(CLASSES, detector_ids=BACKWARDS))]


@pytest.fixture(scope="module")
def rescorer(sources):
    return linked_rescorer(2, fusion=fusion_of(sources))


@pytest.fixture
def given(sources):
    return [tables(sources[0]), tables(sources[1], BACKWARDS)]


def as_dict(table):
    columns = {"boxes": table[:, :4], "scores": table[:, 4], "labels": table[:, 5].astype(int)}
    return {key: torch.tensor(column) for key, column in columns.items()}


@pytest.mark.parametrize(("best", "numbers"), [(0, CLASSES.ids), (1, BACKWARDS)])
def test_a_call_equals_fusing_the_files_in_the_best_sources_numbers(
    rescorer, sources, given, best, numbers
):
    rescorer = with_card(rescorer, fusion=fusion_of(sources, best=best))
    fused = rescorer.fuse_detections(sources)
    assert len(sources[0]) <= len(fused) < 1.5 * len(sources[0])  # most rows found their partner
    expected = tables(fused.take(fused.ranking()), numbers)
    for image, result in enumerate(rescorer.fuse(given, image_sizes=SIZES)):
        alone = rescorer.fuse([source[image] for source in given], SIZE)
        assert result == pytest.approx(expected[image], abs=1e-4)
        assert alone == pytest.approx(expected[image], abs=1e-4)


def test_the_best_sources_kind_comes_back_without_its_old_rows(rescorer, given):
    first, second = given[0][0], given[1][0]
    extras = {"image_id": 7, "masks": torch.zeros(len(first), 2, 2)}
    result = rescorer.fuse([as_dict(first) | extras, second], SIZE)
    assert result.pop("image_id") == 7
    torch.testing.assert_close(result, as_dict(rescorer.fuse([first, second], SIZE)))
    [listed] = rescorer.fuse([[torch.tensor(first).float()], as_dict(second)], SIZE)
    assert listed.dtype == torch.float32


def test_keep_drops_the_rows_under_the_thresholds(rescorer, given):
    every, kept = (np.vstack(rescorer.fuse(given, SIZES, keep=keep)) for keep in (False, True))
    reached = every[:, 4] >= np.array(THRESHOLDS)[every[:, 5].astype(int) - 1]
    assert 0 < len(kept) < len(every) and np.array_equal(kept, every[reached])


def test_sources_may_be_empty(rescorer, given):
    assert rescorer.fuse([[], []]) == []
    assert rescorer.fuse([EMPTY, EMPTY], SIZE, keep=True).shape == (0, 6)
    only_second = rescorer.fuse([EMPTY, given[1][0]], SIZE)
    assert sorted(only_second[:, 5]) == sorted(given[0][0][:, 5])


def test_a_class_that_the_best_source_lacks_gets_a_number_after_its_last(rescorer, sources):
    lacking = replace(CLASSES, detector_ids=(0, *(-place for place in range(1, len(CLASSES)))))
    fusion = fusion_of([replace(sources[0], classes=lacking), sources[1]])
    row = np.array([[10, 10, 40, 40, 0.9, BACKWARDS[2]]])
    assert with_card(rescorer, fusion=fusion).fuse([EMPTY, row], SIZE)[:, 5].tolist() == [2]


def test_bad_input_is_refused_by_its_cause(rescorer, given, tmp_path):
    first, second = given[0][0], given[1][0]
    for sources, cause in (
        ([first], "fuses 2 sources and was given 1"),
        ([first, second, EMPTY], "was given 3"),
        (first, "takes a list"),
        ([given[0], second], r"have \[4, 1\] images"),
        ([first, second * np.nan], r"source 1 \(fitted on runs/val/b.json\), image 0"),
        ([np.array([[1, 1, 9, 9, 0.5, 1]])] * 2, "the same object"),
    ):
        with pytest.raises(InputError, match=cause):
            rescorer.fuse(sources, SIZE)
    with pytest.raises(InputError, match="image_sizes"):
        rescorer.fuse([first, second])
    with pytest.raises(InputError, match="give them all to `fuse`"):
        rescorer(first, SIZE)
    with pytest.raises(InputError, match="nothing to fuse"):
        random_rescorer(tmp_path / "model").fuse([first, second], SIZE)


def test_a_wrong_order_is_refused(rescorer):
    rescorer = with_card(rescorer, fusion=fusion_of(two_sources(100, seed=0)))
    given = [tables(rows) for rows in two_sources(100, seed=1)]
    with pytest.raises(InputError, match="not in the order of fitting"):
        rescorer.fuse(given[::-1], [SIZE] * 100)


def test_it_can_be_sent_to_a_worker(rescorer, given):
    sent = pickle.loads(pickle.dumps(rescorer))
    assert np.array_equal(sent.fuse(given, SIZES)[0], rescorer.fuse(given, SIZES)[0])
