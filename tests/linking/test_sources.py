"""Linking sources, against a slow and obvious loop."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lightning_ctx.core.geometry import iou, to_corners
from lightning_ctx.core.logits import logit, sigmoid
from lightning_ctx.core.members import OFFSETS, PRESENT, SCORE
from lightning_ctx.linking.sources import FEWEST_KEPT, Fusion, Source, link_sources
from tests.linking.rows import CLASSES, random_rows

seeds = st.integers(0, 2**32 - 1)


def random_fusion(random, count):
    def source(weight):
        slope, bias = random.uniform(0.5, 2), random.normal()
        return Source("", CLASSES, weight, slope, bias, floor=random.choice([0, 0.2]))

    weights = [1.0, *random.choice([0, 0.3, 1, 2], count - 1)]
    return Fusion(tuple(map(source, weights)), best=0, iou=random.uniform(0.3, 0.7))


def slow_objects(sources, fusion):
    """For each object, its members as {slot: (weighted chance, box, score)}, by image and class."""
    total, objects = sum(source.weight for source in fusion.sources), []

    def score(members):
        return sum(chance for chance, _, _ in members.values())

    def box(members):
        return sum(chance * box for chance, box, _ in members.values()) / score(members)

    for slot, source in sorted(enumerate(fusion.sources), key=lambda each: -each[1].weight):
        rows = sources[slot].take((sources[slot].scores >= source.floor) & (source.weight > 0))
        chances = sigmoid(source.slope * logit(rows.scores) + source.bias) * source.weight / total
        cells = list(zip(rows.image, rows.label, strict=True))
        offers = [
            (overlap * np.sqrt(chances[row] * score(members)), row, place)
            for row in range(len(rows))
            for place, (cell, members) in enumerate(objects)
            if cell == cells[row] and (overlap := iou(rows.boxes[row], box(members))) >= fusion.iou
        ]
        places = {}
        for _, row, place in sorted(offers, reverse=True):
            if row not in places and place not in places.values():
                places[row] = place
        for row in range(len(rows)):
            if row not in places:
                objects.append((cells[row], {}))
            member = chances[row], rows.boxes[row], rows.scores[row]
            objects[places.get(row, -1)][1][slot] = member
    found = [(cell, score(members), box(members), members) for cell, members in objects]
    return sorted(found, key=lambda each: (each[0][0], -each[1]))


@given(seed=seeds, count=st.integers(1, 4))
def test_linking_equals_the_slow_loop(seed, count):
    random = np.random.default_rng(seed)
    sources = [random_rows(random, random.integers(0, 25), images=2) for _ in range(count)]
    fusion = random_fusion(random, count)
    linked, expected = link_sources(sources, fusion), slow_objects(sources, fusion)
    assert len(linked) == len(expected)
    for row, (cell, score, box, members) in enumerate(expected):
        assert (linked.image[row], linked.label[row]) == cell
        assert linked.scores[row] == pytest.approx(score)
        assert linked.boxes[row] == pytest.approx(box)
        assert np.flatnonzero(linked.members[row, :, PRESENT]).tolist() == sorted(members)
        for slot, (_, member_box, member_score) in members.items():
            member = linked.members[row, slot]
            corners = to_corners(box) + member[OFFSETS] * np.tile(box[2:], 2)
            assert corners == pytest.approx(to_corners(member_box), abs=1e-4)
            assert member[SCORE] == pytest.approx(member_score)


@given(seed=seeds)
def test_the_order_of_rows_changes_nothing_even_among_ties(seed):
    random = np.random.default_rng(seed)
    sources = [random_rows(random, 25, images=2, tied=True) for _ in range(3)]
    fusion, shuffled = random_fusion(random, 3), [s.take(random.permutation(25)) for s in sources]
    first, second = link_sources(sources, fusion), link_sources(shuffled, fusion)
    for name in ("image", "label", "boxes", "scores", "members"):
        assert np.array_equal(getattr(first, name), getattr(second, name))


def test_one_source_keeps_its_rows():
    rows = random_rows(np.random.default_rng(0), 300, images=2)
    linked, ranked = link_sources([rows], Fusion((Source("", CLASSES),), 0, 0.5)), rows.ranking()
    assert np.array_equal(linked.boxes, rows.boxes[ranked])
    assert linked.scores == pytest.approx(rows.scores[ranked], abs=1e-5)


def test_more_sources_give_no_more_objects_than_the_limit():
    random = np.random.default_rng(0)
    sources = [random_rows(random, 60, images=1) for _ in range(10)]
    sources = [
        replace(rows, boxes=rows.boxes + np.array([100 * n, 0, 0, 0]))
        for n, rows in enumerate(sources)
    ]
    linked = link_sources(sources, Fusion((Source("", CLASSES),) * 10, 0, 0.5))
    best = np.sort(np.concatenate([rows.scores for rows in sources]))[::-1][:FEWEST_KEPT]
    assert linked.members[..., SCORE].max(axis=1) == pytest.approx(best)
