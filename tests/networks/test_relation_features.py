"""Each of `relation`'s features, and the whole network, against loops over single boxes."""

from math import exp, log, log1p, sqrt, tanh
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from lightning_ctx.batch import Batch, Padding
from lightning_ctx.networks import blocks, build_network, relation_pairs
from lightning_ctx.networks.relation_features import (
    Layout,
    best_score_of_each_class,
    own_features,
    scene_features,
)
from lightning_ctx.networks.relation_pairs import Columns, Pairs, compare_rows, overlap_features

WIDTH, HEIGHT, CLASSES, NEIGHBOURS = 90, 60, 3, 3
IMAGE_SIDES = np.array([WIDTH, HEIGHT, WIDTH, HEIGHT])

# Boxes touch, repeat, have no area and leave the image.
spans = st.lists(st.integers(-1, 10).map(lambda n: n * 10), min_size=2, max_size=2).map(sorted)
boxes = st.builds(lambda x, y: (x[0], y[0], x[1], y[1]), spans, spans)
rows = st.tuples(st.integers(0, 8).map(lambda n: n / 8), st.integers(0, CLASSES - 1), boxes)
ranked_rows = st.lists(rows, min_size=1, max_size=7).map(lambda found: sorted(found, reverse=True))
images = st.lists(ranked_rows, min_size=1, max_size=3)


def batch_of(images):
    lengths = np.array([len(image) for image in images])
    padding = Padding.of(np.cumsum(lengths) - lengths, lengths)
    every_row = [row for image in images for row in image]
    scores, labels, corners = map(np.array, zip(*every_row, strict=True))
    return Batch(
        boxes=padding.fill(corners, np.float32),
        scores=padding.fill(scores, np.float32),
        labels=padding.fill(labels, np.int64),
        mask=torch.from_numpy(padding.mask),
        sizes=torch.tensor([[WIDTH, HEIGHT]] * len(images)).float(),
        rows=padding.fill(padding.rows, np.int64),
        lengths=lengths,
    )


def described(rank, score, label, corners):
    sides = np.clip(corners, 0, IMAGE_SIDES)
    extent = np.maximum(sides[2:] - sides[:2], 1)
    return SimpleNamespace(
        rank=rank,
        score=score,
        label=label,
        given=np.array(corners),
        sides=sides,
        extent=extent,
        area=extent.prod(),
        centre=(sides[:2] + sides[2:]) / 2,
        logit=log((score + 1e-6) / (1 - score + 1e-6)),
    )


def each_box(images):
    """The image's number, a box, and the other boxes of its image."""
    for number, image in enumerate(images):
        every_box = [described(rank, *row) for rank, row in enumerate(image)]
        for box in every_box:
            yield number, box, [other for other in every_box if other is not box]


def shared(box, other):
    low, high = np.maximum(box.sides, other.sides)[:2], np.minimum(box.sides, other.sides)[2:]
    return np.maximum(high - low, 0).prod()


def iou(box, other):
    return shared(box, other) / (box.area + other.area - shared(box, other))


def own_by_definition(box):
    left, top, right, bottom = place = box.sides / IMAGE_SIDES
    return {
        "logit": box.logit / 3,
        "score": 2 * box.score,
        "centred_score": tanh(box.logit / 2),
        "log_aspect": log(box.extent[0] / box.extent[1]),
        "log_side": log(sqrt(box.area)) - 4.5,
        "log_share_of_image": np.log(box.extent / [WIDTH, HEIGHT]) + 1.5,
        "centre": 4 * (box.centre / [WIDTH, HEIGHT] - 0.5),
        "sides": 2 * place - 1,
        "near_border": [exp(-30 * margin) for margin in (left, top, 1 - right, 1 - bottom)],
        "overhang": np.tanh(10 * abs(box.given - box.sides) / np.tile(box.extent, 2)),
    }


def scene_by_definition(every_box):
    scores = [box.score for box in every_box]
    sizes = sum(box.score**2 * (log(sqrt(box.area)) - 4.5) for box in every_box)
    return {
        "total_score": log1p(sum(scores)) - 1,
        "doubt": log1p(sum(score * (1 - score) for score in scores)) - 0.7,
        "best_score": 2 * max(scores) - 1,
        "lowest_score": log(min(scores) + 1e-3) / 3 + 1,
        "log_side_of_sure_boxes": sizes / (sum(score**2 for score in scores) + 1e-4),
    }


def best_scores_by_definition(every_box):
    return [
        max((box.score for box in every_box if box.label == label), default=0.0)
        for label in range(CLASSES)
    ]


def overlaps_by_definition(box, others):
    def largest(values):
        return max(values, default=0)

    same = [other for other in others if other.label == box.label]
    rivals = [other for other in others if other.label != box.label]
    return {
        "iou_with_better_duplicate": largest(iou(box, o) for o in same if o.rank < box.rank),
        "iou_with_better_rival": largest(iou(box, o) for o in rivals if o.rank < box.rank),
        "strongest_support": largest(iou(box, o) * o.score for o in same),
        "strongest_rivalry": largest(iou(box, o) * o.score for o in rivals),
        "lies_within_own_class": largest(shared(box, o) / box.area * o.score for o in same),
        "contains_own_class": largest(shared(box, o) / o.area * o.score for o in same),
        "best_score_of_own_class": largest(o.score for o in same),
        "total_support": sum(iou(box, o) * o.score for o in same),
        "total_rivalry": sum(iou(box, o) ** 2 * o.score for o in rivals),
        "total_score_of_own_class": sum(o.score for o in same),
        "total_duplicate_iou": sum(iou(box, o) for o in same),
        "rank_in_own_class": sum(o.rank < box.rank for o in same),
    }


def neighbours_by_definition(box, others):
    def relatedness(other):
        nearness = 1 / (1 + abs(box.centre - other.centre).sum() / box.extent.sum())
        overlap = iou(box, other) * (2 if other.label == box.label else 1)
        return (overlap + 0.1 * nearness) * sqrt(other.score + 1e-6) * (1 - 1e-5 * other.rank)

    return sorted(others, key=relatedness, reverse=True)[:NEIGHBOURS]


def edge_by_definition(box, other):
    offsets = (other.sides - box.sides) / np.tile(box.extent, 2)
    left, top, right, bottom = box.sides
    gaps = (other.sides - [right, bottom, left, top]) / sqrt(box.area)
    return {
        "iou": 2 * iou(box, other),
        "high_iou": 2 * iou(box, other) ** 4,
        "share_of_ours": shared(box, other) / box.area,
        "share_of_theirs": shared(box, other) / other.area,
        "same_class": float(box.label == other.label),
        "their_logit": other.logit / 3,
        "their_lead": tanh((other.logit - box.logit) / 2),
        "side_offsets": np.tanh(2 * offsets),
        "side_distances": np.tanh(2 * abs(offsets)),
        "sides_touch": 2 / (1 + (2 * gaps) ** 2),
        "centre_offset": 2 * np.tanh((other.centre - box.centre) / box.extent / 4),
        "log_size_ratio": np.log(other.extent / box.extent) / 2,
    }


def assert_features(found, place, expected):
    assert list(found) == list(expected)
    for name, values in found.items():
        assert values[:, *place].tolist() == pytest.approx(
            np.atleast_1d(expected[name]), abs=1e-5
        ), name


@given(images)
def test_own_and_scene_features_equal_a_loop(images):
    batch = batch_of(images)
    layout, best = Layout.of(batch), best_score_of_each_class(batch, CLASSES)
    own, scene = own_features(layout), scene_features(layout, batch.mask)
    for image, box, others in each_box(images):
        assert_features(own, (image, box.rank), own_by_definition(box))
        assert_features(scene, (image,), scene_by_definition([box, *others]))
        assert best[image].tolist() == best_scores_by_definition([box, *others])


@given(images)
def test_overlap_features_equal_a_loop(images):
    batch = batch_of(images)
    table = relation_pairs.column_table(batch, Layout.of(batch))
    maxima, sums = overlap_features(
        Pairs.of(Columns.of(table[..., None]), Columns.of(table[:, :, None]))
    )
    for image, box, others in each_box(images):
        assert_features(maxima | sums, (image, box.rank), overlaps_by_definition(box, others))


@given(images)
def test_neighbours_and_their_edges_equal_a_loop(images):
    batch = batch_of(images)
    _, found = compare_rows(batch, Layout.of(batch), NEIGHBOURS)
    real, length = found.real[0].bool(), batch.mask.shape[1]
    for image, box, others in each_box(images):
        ranks = found.index.view(real.shape)[:, image, box.rank] - image * length
        slots = {int(ranks[slot]): int(slot) for slot in real[:, image, box.rank].nonzero()}
        expected = neighbours_by_definition(box, others)
        assert set(slots) == {other.rank for other in expected}
        for other in expected:
            place = (slots[other.rank], image, box.rank)
            assert_features(found.edges, place, edge_by_definition(box, other))


def random_network():
    torch.manual_seed(0)
    parts = {"overlaps": True, "scene": True, "company": True}
    network = build_network(
        CLASSES, "relation", width=8, edge_width=4, neighbours=NEIGHBOURS, rounds=1, **parts
    )
    for weights in network.requires_grad_(False).parameters():
        weights.normal_(std=0.3)
    return network.eval()


def vector(values):
    return torch.tensor(np.hstack(list(values))).float()


def state_by_definition(network, box, every_box):
    others = [other for other in every_box if other is not box]
    state = network.own(vector(own_by_definition(box).values())) + network.embedding[box.label]
    maxima, sums = vector(overlaps_by_definition(box, others).values()).split([7, 5])
    state += network.overlaps(torch.cat([2 * maxima, sums.log1p()]))
    state += network.scene(vector(scene_by_definition(every_box).values()))
    return network.encode(state + network.company(vector(best_scores_by_definition(every_box))))


def answer_by_definition(network, box, others):
    """The score, the moved box's score, and the moved box."""
    (layers,), every_box = network.rounds, [box, *others]
    state = state_by_definition(network, box, every_box)
    logits, messages, votes = [0.0], [torch.zeros(4)], torch.zeros(4)  # the null slot
    for other in neighbours_by_definition(box, others):
        edge, sender = (
            edge_by_definition(box, other),
            state_by_definition(network, other, every_box),
        )
        message = layers.ends(state)[:4] + layers.ends(sender)[4:]
        messages.append((message + layers.edge(vector(edge.values()))).relu())
        gates = layers.gates(messages[-1])
        logits.append(min(gates[0].item(), 10))
        votes += gates[1:] * vector(edge["side_offsets"]) * iou(box, other) / 2
    received = 2 * torch.tensor(logits).softmax(0) @ torch.stack(messages)
    outputs = network.head(network.decode(state + layers.update(torch.cat([state, received]))))
    given, moved, slopes, steps, pixels, drift = outputs.split([3, 3, 2, 4, 4, 2])

    level, scores = torch.linspace(-1, 1, 10), []
    for (lift, tilt, bend), slope in zip((given, moved), slopes, strict=True):
        curve = lift + tilt * level + bend * (level**2 - 0.4) - (level + 1) ** 2
        scores.append((box.logit * (1 + slope / 4) + curve).sigmoid().mean())
    shifts = 0.4 * (steps / 8 + votes / 4).tanh() * vector(np.tile(box.extent, 2)) + pixels
    shifts[::2] += drift[0] + drift[1] * box.extent[0] / 40
    if network.objects_within_image:
        return *scores, np.clip(box.sides + shifts.numpy(), 0, IMAGE_SIDES)
    return *scores, box.given + shifts.numpy()


@given(images, st.booleans())
def test_the_network_equals_a_loop(images, within_image):
    network, batch = random_network(), batch_of(images)
    network.objects_within_image.fill_(within_image)
    found = network.read(network(batch), batch)
    for image, box, others in each_box(images):
        score, moved_score, moved = answer_by_definition(network, box, others)
        assert_close(found.scores[image, box.rank], score)
        assert_close(found.moved_scores[image, box.rank], moved_score)
        assert found.shifts[image, box.rank].tolist() == pytest.approx(moved - box.given, abs=1e-3)


@given(images)
def test_blocks_of_rows_change_nothing(images):
    batch = batch_of(images)
    pairwise = build_network(CLASSES, "pairwise_mlp", hidden=4).requires_grad_(False)
    for weights in pairwise.parameters():
        weights.normal_(std=0.3)
    for network in (random_network(), pairwise):
        whole = network.read(network(batch), batch)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(blocks, "ROWS_PER_BLOCK", 2)
            patch.setattr(blocks, "UNSPLIT_BLOCKS", 1)
            assert_close(vars(network.read(network(batch), batch)), vars(whole))
