"""Sources in a wrong order are refused, and honest ones never."""

from dataclasses import replace

import numpy as np
import pytest

from lightning_ctx import InputError
from lightning_ctx.linking.recognition import POOLED_IMAGES, Recogniser, slots_by_name
from tests.rescoring.linked import fusion_of, two_sources

UNTELLING, SWAPPED_NAMES = ["x.json", "y.json"], ["new/b.json", "new/a.json"]


@pytest.fixture(scope="module")
def fusion():
    return fusion_of(two_sources(100, seed=0))


@pytest.fixture(scope="module")
def sources():
    return two_sources(100, seed=1)


def on_image(sources, image):
    return [rows.on_images(np.array([image])) for rows in sources]


@pytest.mark.parametrize(
    ("fitted", "given", "slots"),
    [
        (["ncnn.fit.json", "dark.fit.json"], ["d/dark.test.json", "d/ncnn.test.json"], [1, 0]),
        (["runs/a/p.json", "runs/b/p.json"], ["/new/A/labels", "/new/B/labels"], [0, 1]),
        (["v8.npz", "v8-flip.npz", "v8-small.npz"], ["small", "plain", "flip"], [2, 0, 1]),
        (["val/p.json", "val2/p.json"], ["val4/p.json", "val3/p.json"], None),
        (["a/b.json", "b/a.json"], ["b/a.json", "a/b.json"], None),
        (["a.json", "b.json"], ["a/b.json", "a/a.json"], None),
    ],
)
def test_paths_tell_only_by_the_words_that_told_the_fitted_ones_apart(fitted, given, slots):
    assert slots_by_name(fitted, given) == slots


@pytest.mark.parametrize("cut", [0, 0.25])
def test_a_swap_is_told_by_the_scores(fusion, sources, cut):
    first, second = sources[0].take(sources[0].reaching(cut)), sources[1]
    Recogniser(fusion).check([first, second], UNTELLING)
    with pytest.raises(InputError, match=r"scores, x.json and y.json .* runs/val/a.json, runs"):
        Recogniser(fusion).check([second, first], UNTELLING)


def test_names_tell_where_the_scores_cannot_and_sure_scores_overrule_them(fusion, sources):
    Recogniser(fusion).check(sources, SWAPPED_NAMES)
    with pytest.raises(InputError, match="by their names"):
        Recogniser(fusion).check(on_image(sources, 0), SWAPPED_NAMES)


def test_small_calls_pool_their_votes_and_a_refusal_clears_them(fusion, sources):
    recogniser = Recogniser(fusion)
    with pytest.raises(InputError, match="source 0 and source 1"):
        for image in range(100):
            recogniser.check(on_image(sources[::-1], image))
    for image in range(100):
        recogniser.check(on_image(sources, image))
    with pytest.raises(InputError, match="by their scores"):  # a large call is judged alone
        recogniser.check(sources[::-1])


def test_a_still_scene_has_one_vote_however_odd_it_is(fusion, sources):
    recogniser, odd = Recogniser(fusion), on_image(sources[::-1], sources[0].counts().argmax())
    for _ in range(POOLED_IMAGES + 10):
        recogniser.check(odd)
    assert recogniser.pool.evidence.max() < 0 and recogniser.pool.images == POOLED_IMAGES


@pytest.mark.parametrize("slot", [0, 1])
def test_a_source_may_lack_rows_images_or_classes(fusion, sources, slot):
    rows = sources[slot]
    for kept in (rows.image < 0, rows.image % 3 == 0, rows.label < 2, rows.reaching(0.6)):
        given = [rows.take(kept) if each is rows else each for each in sources]
        Recogniser(fusion).check(given, UNTELLING)
    Recogniser(fusion).check([rows.take(slice(0))] * 2, UNTELLING)


def test_like_sources_pass_in_either_order():
    def alike(seed):
        rows = two_sources(200, seed)[0]
        return [rows.take(np.arange(len(rows)) % 2 == half) for half in (0, 1)]

    fusion, given = fusion_of(alike(0)), alike(1)
    Recogniser(fusion).check(given, UNTELLING)
    Recogniser(fusion).check(given[::-1], UNTELLING)


def test_the_same_rows_twice_are_refused_in_any_order_and_numbering(fusion, sources):
    rows = sources[0]
    again = replace(rows.take(slice(None, None, -1)), label=np.zeros_like(rows.label))
    with pytest.raises(InputError, match=r"y.json: holds the same detections as x.json"):
        Recogniser(fusion).check([rows, again], UNTELLING)
    Recogniser(fusion).check([rows.take(slice(1))] * 2)  # one row may be equal by chance
