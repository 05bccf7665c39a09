from dataclasses import replace
from functools import cache

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional
from torch.testing import assert_close

from lightning_ctx.core.errors import InputError
from lightning_ctx.networks import build_network
from lightning_ctx.networks.geometry import REGIONS
from lightning_ctx.networks.thesis import decode
from lightning_ctx.networks.thesis_layers import EVEN_SCORE, LOGIT_SPAN, MARGIN, SLOPE
from lightning_ctx.training.config import compose_config
from tests.networks.images import (
    CLASSES,
    batch_of,
    image_lists,
    random_images,
    regions_by_definition,
)
from tests.networks.losses import module_around

ABLATIONS = {  # the model that each is an ablation of, and the one setting that it changes
    "oracle_context": ("mlp", "oracle"),
    "ablation_spatial": ("mlp", "regions"),
    "ablation_scale": ("mlp", "regions"),
    "ablation_binary_ce": ("mlp", "binary"),
    "ablation_single_fc": ("gated_mlp", "branch"),
    "ablation_mu_sigma": ("gated_mlp", "branch"),
}
NAMES = ["mlp", "gated_mlp", "pairwise_mlp", *ABLATIONS]
config = cache(compose_config)


def untrained(name, **changes):
    settings = config(name)["model"]["network"] | changes
    return build_network(CLASSES, **settings).eval().requires_grad_(False)


@cache
def network(name, **changes):
    """With random weights: as it starts, a network ignores its context."""
    torch.manual_seed(0)
    built = untrained(name, **changes)
    for weights in built.parameters():
        nn.init.normal_(weights, std=0.3)
    return built


def loss_module(name, **settings):
    return module_around(name, network(name), **settings)


def logits_of(scores):
    return ((scores + MARGIN) / (1 - scores + MARGIN)).log()


def first_logits(name, other, truth=0):
    """Of a fixed detection, beside another with these corners."""
    image = [((3, 3, 5, 5), [0.5, 0.25, 0], 0), (other, [0.25, 0.75, 0], truth)]
    return network(name)(batch_of([image]))[0, 0]


@pytest.mark.parametrize("name", NAMES)
@given(images=image_lists, random=st.randoms())
def test_padding_and_row_order_change_no_score(name, images, random):
    together = network(name)(batch_of([*images, *random_images(0, 9)]))
    for image, logits in zip(images, together, strict=False):
        order = random.sample(range(len(image)), len(image))
        alone = network(name)(batch_of([[image[row] for row in order]]))[0]
        assert_close(alone, logits[order], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("pooling", ["sum", "mean"])
@given(images=image_lists)
def test_the_factored_pairwise_model_equals_equation_3(pooling, images):
    model = network("pairwise_mlp", layers="plain", pooling=pooling)
    f = nn.Sequential(model.first, nn.ReLU(), model.middle, nn.ReLU(), model.last)
    for image, logits in zip(images, model(batch_of(images)), strict=True):
        for i, (query, own, _) in enumerate(image):
            terms = []
            for box, vector, _ in image[:i] + image[i + 1 :]:
                relation = [name in regions_by_definition(query, box) for name in REGIONS]
                terms.append(f(torch.tensor([*own, *vector, *relation])))
            if pooling == "sum":
                expected = sum(terms, torch.zeros(CLASSES + 1)) / 99
            elif terms:
                expected = sum(terms) / len(terms)
            else:
                expected = f(torch.tensor(own + [0.0] * (CLASSES + len(REGIONS))))
            assert_close(logits[i], expected, atol=1e-5, rtol=1e-4)


def test_the_gated_model_equals_equation_2():
    model, batch = network("gated_mlp"), batch_of(random_images(0, 5, 3))
    gate = model.per_class_figures()["gate"]
    assert gate.shape == (CLASSES + 1,) and torch.equal(gate, model.gate.sigmoid())
    alone, context = model.alone(batch.class_scores.float()), model.context(model.features(batch))
    assert_close(model(batch), gate * alone + (1 - gate) * context)
    plain = network("gated_mlp", layers="plain")
    for branch in (plain.alone, plain.context):
        assert sum(isinstance(layer, nn.Linear) for layer in branch) == 3


def as_dense_layers(layers):
    """Weights and biases of three dense layers: carriers, then tied units, then free ones."""
    eye = torch.eye(CLASSES)
    free, background = layers.free[::3], torch.zeros(1, CLASSES)
    own = layers.own_class.weight * torch.tensor([1, 1, 1, 1, 0, 0, 0, 0, 0, 0])
    tied = torch.kron(own, eye) + torch.kron(layers.other_classes.weight, 1 - eye)
    carriers = torch.eye(CLASSES + 1)
    first = torch.block_diag(carriers, torch.cat([tied, free[0].weight]))
    middle = torch.block_diag(carriers, torch.kron(layers.middle.weight, eye), free[1].weight)
    outputs = torch.cat([eye, background])
    last = [LOGIT_SPAN * carriers, torch.kron(layers.last.weight, outputs), free[2].weight]
    biases = [
        torch.cat([0 * carriers[0], tied_layer.bias.repeat_interleave(CLASSES), free_layer.bias])
        for tied_layer, free_layer in zip((layers.own_class, layers.middle), free[:2], strict=True)
    ]
    biases.append(layers.last.bias * outputs.sum(1) - LOGIT_SPAN + free[2].bias)
    return zip([first, middle, torch.cat(last, dim=1)], biases, strict=True)


def start_logits(scores, name="mlp"):
    """Those that the softmax, or the sigmoids, turn back into the scores."""
    if name == "ablation_binary_ce":
        return functional.pad(logits_of(scores), (0, 1))
    background = (1 - scores.sum(-1, keepdim=True)).clamp_min(0)
    return (torch.cat([scores, background], dim=-1) + MARGIN).log()


def test_structured_layers_are_a_three_layer_mlp_on_scaled_inputs():
    model, batch = network("mlp"), batch_of(random_images(0, 9, 3))
    features = model.features(batch)
    own, summaries = features[..., :CLASSES], features[..., CLASSES:]
    scaled = torch.cat([start_logits(own), logits_of(own)], dim=2) / LOGIT_SPAN + 1
    values = torch.cat([scaled, summaries.sqrt()], dim=2)
    first, middle, last = as_dense_layers(model.context)
    hidden = functional.linear(functional.linear(values, *first).relu(), *middle).relu()
    assert_close(model(batch), functional.linear(hidden, *last), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("layers", ["plain", "structured"])
def test_an_untrained_network_follows_the_detector(name, layers):
    batch = batch_of(random_images(0, 130, 100, 7, 1))
    logits, scores = untrained(name, layers=layers)(batch), batch.class_scores.float()
    plain = functional.pad(SLOPE * (scores - EVEN_SCORE), (0, 1))
    expected = plain if layers == "plain" else start_logits(scores, name)
    assert_close(logits, expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("name", ABLATIONS)
def test_an_ablation_changes_one_setting(name):
    parent, setting = ABLATIONS[name]
    ours, theirs = config(name), config(parent)
    assert (ours["recipe"], ours["model"]["loss"]) == (theirs["recipe"], theirs["model"]["loss"])
    ours, theirs = ours["model"]["network"], theirs["model"]["network"]
    assert [key for key in ours | theirs if ours[key] != theirs[key]] == [setting]


@pytest.mark.parametrize(
    ("name", "sees_place", "sees_size"),
    [
        ("mlp", True, True),
        ("gated_mlp", True, True),
        ("pairwise_mlp", True, True),
        ("ablation_spatial", True, False),
        ("ablation_scale", False, True),
    ],
)
def test_which_regions_a_model_sees(name, sees_place, sees_size):
    above, below, above_and_larger = (
        first_logits(name, box) for box in [(0, 0, 2, 2), (0, 6, 2, 8), (0, 0, 8, 2)]
    )
    assert torch.equal(above, below) != sees_place
    assert torch.equal(above, above_and_larger) != sees_size


@pytest.mark.parametrize("name", NAMES)
def test_only_the_oracle_reads_true_labels(name):
    first, second = (first_logits(name, (0, 0, 2, 2), truth) for truth in (0, 1))
    assert (not torch.equal(first, second)) == (name == "oracle_context")
    assert network(name).needs_labels == (name == "oracle_context")


def test_the_simpler_branches_are_what_they_are_named():
    scores = torch.tensor([0.5, 0.25, 0.0])
    linear, shift = (
        network(f"ablation_{name}", layers="plain").alone for name in ("single_fc", "mu_sigma")
    )
    assert_close(linear(scores), linear.weight @ scores + linear.bias)
    assert_close(shift(scores), (torch.tensor([*scores, 0]) - shift.mu) * shift.sigma)
    for name, count in (("single_fc", (CLASSES + 1) ** 2), ("mu_sigma", 2 * (CLASSES + 1))):
        assert (
            sum(w.numel() for w in network(f"ablation_{name}", layers="plain").alone.parameters())
            == count
        )


@pytest.mark.parametrize("name", ["mlp", "ablation_binary_ce"])
def test_the_loss_and_the_scores_equal_a_loop(name):
    images = random_images(1, 12, 5)
    assert {label for image in images for *_, label in image} == set(range(-1, CLASSES + 1))
    batch, expected = batch_of(images), 0
    logits = network(name)(batch)
    probabilities = logits.double().softmax(2) if name == "mlp" else logits.double().sigmoid()
    for image, rows in zip(images, probabilities, strict=True):
        for (*_, label), p in zip(image, rows, strict=False):
            if label >= 0 and name == "mlp":
                expected -= p[label].log()
            elif label >= 0:
                expected -= sum((p[c] if c == label else 1 - p[c]).log() for c in range(CLASSES))
    unanchored, anchored = (loss_module(name, anchor=anchor) for anchor in (0.0, 0.5))
    assert_close(unanchored.loss(logits, batch, batch.targets), expected.float())
    for image, rows in zip(images, logits, strict=True):
        for (_, vector, label), row in zip(image, rows, strict=False):
            change = row - start_logits(torch.tensor(vector), name)
            drift = change[:-1] - (change[-1] if name == "mlp" else 0)
            expected += (label >= 0) * 0.5 / 2 * drift.square().sum()
    assert_close(anchored.loss(logits, batch, batch.targets), expected.float())
    assert_close(network(name).read(logits, batch).class_scores, probabilities[..., :-1].float())


def test_decoding_keeps_the_best_hundred_pairs_that_are_likely_enough():
    torch.manual_seed(0)
    scores, lengths = torch.rand(2, 50, CLASSES) ** 6, [50, 20]
    mask = torch.arange(50) < torch.tensor(lengths)[:, None]
    *columns, kept = decode(scores, mask)
    for image, length in enumerate(lengths):
        pairs = [(n, c, scores[image, n, c].item()) for n in range(length) for c in range(CLASSES)]
        likely = sorted((pair for pair in pairs if pair[2] >= 5e-4), key=lambda pair: -pair[2])
        assert len(likely) < len(pairs) and (len(likely) > 100) == (image == 0)
        found = zip(*(column[image, kept[image]].tolist() for column in columns), strict=True)
        assert list(found) == likely[:100]


def test_the_baseline_goes_through_the_same_decoder():
    batch = batch_of([[((0, 0, 2, 2), [0.25, 0.5, 0.0], 0)]])
    for given_batch, labels in ((batch, [1, 0]), (replace(batch, class_scores=None), [1])):
        baseline = loss_module("mlp").scorings(network("mlp")(given_batch), given_batch)["baseline"]
        _, decoded, _, kept = decode(baseline.class_scores, given_batch.mask)
        assert decoded[kept].tolist() == labels


@pytest.mark.parametrize("name", ["mlp", "gated_mlp", "pairwise_mlp"])
def test_the_thesis_recipe(name):
    chosen = compose_config(name, ["recipe=thesis"])
    wanted = {
        "images_per_step": 1,
        "learning_rate": 1e-5,
        "weight_decay": 0,
        "schedule": "constant",
        "anchor": 0,
    }
    assert wanted.items() <= chosen["recipe"].items()
    layers = build_network(CLASSES, **chosen["model"]["network"]).modules()
    assert {layer.p for layer in layers if isinstance(layer, nn.Dropout)} == {0.3}


@pytest.mark.parametrize(
    ("setting", "known"), [({"regions": ["left"]}, "spatial"), ({"branch": "none"}, "mu_sigma")]
)
def test_a_wrong_setting_lists_the_right_ones(setting, known):
    with pytest.raises(InputError, match=known):
        build_network(CLASSES, "gated_mlp", hidden=4, **setting)
