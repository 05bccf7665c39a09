"""`fit`: train in folds, trust the network as far as held-out images show, ship one network."""

from dataclasses import replace

import numpy as np

from lightning_ctx.core.detections import Annotations, Detections
from lightning_ctx.core.errors import InputError
from lightning_ctx.core.settings import Config, validated
from lightning_ctx.data.labelled import LabelledSet, Split
from lightning_ctx.data.splits import assign_folds
from lightning_ctx.fit.verdict import Guard, GuardSettings, HeldOut, Verdict
from lightning_ctx.metrics.bootstrap import FEWEST_GROUPS, count_groups
from lightning_ctx.networks import Network, build_network
from lightning_ctx.networks.base import Prediction
from lightning_ctx.rescoring.card import ModelCard
from lightning_ctx.rescoring.inference import predict
from lightning_ctx.training.settings import run_settings
from lightning_ctx.training.trainer import train_network


def fit_guarded(
    config: Config, annotations: Annotations, detections: Detections
) -> tuple[ModelCard, Network, Verdict]:
    run_settings(config)
    settings = validated(GuardSettings, config["guard"], "guard")
    network = build_network(len(annotations.classes), **config["model"]["network"])
    if network.needs_labels:
        raise InputError(f"{config['name']} reads the true labels, so it cannot be deployed")
    if not len(detections):
        raise InputError("there are no detections to learn from")
    if annotations.crowd.all():
        raise InputError("the annotations have no objects to learn from")

    vectors = network.reads_class_scores and detections.class_scores is not None
    detections = detections if vectors else replace(detections, class_scores=None)
    labelled, classes = LabelledSet.of(annotations, detections), detections.classes
    whole = Split.whole(labelled)
    images = labelled.annotations.images
    if count_groups(images.take(whole.lengths() > 0)) < max(FEWEST_GROUPS, settings.folds):
        verdict = Verdict(len(images), count_groups(images), settings.level)
    else:
        held_out = out_of_fold(config, labelled, vectors)
        verdict = Guard(labelled.annotations, *held_out, settings, config["seed"]).verdict()
    if any(verdict.blends()):
        network = train_network(config, whole, "Training on all images")
        verdict = verdict.with_thresholds(detections, predict(network, detections, vectors))
    card = ModelCard(
        config["model"]["network"],
        classes,
        vectors,
        *verdict.blends(),
        measured=verdict.measured(),
        relabel_blend=verdict.blends()[0],
    )
    return card, network, verdict


def out_of_fold(config: Config, labelled: LabelledSet, vectors: bool) -> tuple[HeldOut, HeldOut]:
    """All rows; then the rows that a deployed threshold leaves, judged without the others."""
    whole, folds, cut = Split.whole(labelled), config["guard"]["folds"], config["guard"]["cut"]
    detections = replace(labelled.ranked.detections, class_scores=None)
    strong_rows = np.flatnonzero(detections.scores >= cut)
    # Images without detections teach nothing, so they play no part in dealing out the folds.
    taught = whole.images[whole.lengths() > 0]
    fold_of = assign_folds(labelled.annotations.images.groups[taught], folds, config["seed"])
    answers, rows, cut_answers, cut_rows = [], [], [], []
    for fold in range(folds):
        description = f"Training fold {fold + 1} of {folds}"
        network = train_network(config, Split(labelled, taught[fold_of != fold]), description)
        held_out = Split(labelled, taught[fold_of == fold])
        its_rows = held_out.rows()
        part = held_out.detections(its_rows, vectors)
        answers.append(predict(network, part, vectors))
        rows.append(its_rows)
        if (strong := part.scores >= cut).any():
            cut_answers.append(predict(network, part.take(strong), vectors))
            cut_rows.append(np.searchsorted(strong_rows, its_rows[strong]))
    row_folds = fold_of[np.searchsorted(taught, detections.image)]
    return (
        HeldOut(detections, Prediction.joined(answers, rows, len(detections)), row_folds),
        HeldOut(
            detections.take(strong_rows),
            Prediction.joined(cut_answers, cut_rows, len(strong_rows)),
            row_folds[strong_rows],
        ),
    )
