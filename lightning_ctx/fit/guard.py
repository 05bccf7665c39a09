"""`fit`: train in folds, trust the network as far as held-out images show, ship one network."""

from dataclasses import replace
from decimal import ROUND_FLOOR, Context
from typing import NamedTuple

import numpy as np

from lightning_ctx.core.detections import Annotations, Detections
from lightning_ctx.core.errors import InputError
from lightning_ctx.core.settings import Config, validated
from lightning_ctx.data.labelled import LabelledSet, Split
from lightning_ctx.data.splits import assign_folds
from lightning_ctx.fit.finishing import USUAL_THRESHOLDS, Finisher, unchanged_thresholds
from lightning_ctx.fit.held_out import BOXES, LABELS, SCORES, Mode, Predicted, train_folds
from lightning_ctx.fit.options import Goals
from lightning_ctx.fit.thresholds import class_thresholds
from lightning_ctx.fit.verdict import Choice, Guard, GuardSettings, Verdict, most_weights
from lightning_ctx.formats.near_copies import group_near_copies
from lightning_ctx.metrics.bootstrap import FEWEST_GROUPS, count_groups
from lightning_ctx.metrics.thresholds import Outcomes
from lightning_ctx.networks import Network, build_network
from lightning_ctx.rescoring.card import ModelCard
from lightning_ctx.training.settings import run_settings
from lightning_ctx.training.trainer import train_network

USUAL_SIZES = (0.02, 0.98)  # quantiles of the fitted images' sizes
HIGHEST_FLOOR = 0.99  # leaves room above it where every score is 1


class Fitted(NamedTuple):
    card: ModelCard
    network: Network
    verdict: Verdict
    annotations: Annotations  # those fitted on, with near copies grouped
    detections: Detections
    held_out: Detections  # the same rows, each rescored by a network that never saw its image


def fit_guarded(
    config: Config, annotations: Annotations, detections: Detections, goals: Goals | None = None
) -> Fitted:
    run_settings(config)
    settings, goals = validated(GuardSettings, config["guard"], "guard"), goals or Goals()
    network = build_network(len(annotations.classes), **config["model"]["network"])
    if network.needs_labels:
        raise InputError(f"{config['name']} reads the true labels, so it cannot be deployed")
    annotations, detections = _chosen_images(config, annotations, detections)
    images, found_by_layout = group_near_copies(annotations)
    vectors = detections.class_scores if network.reads_class_scores else None
    annotations = replace(annotations, images=images)
    detections = replace(detections, images=images, class_scores=vectors)

    before = Outcomes.of(annotations, detections)
    card = _card_that_keeps_scores(config, detections, before, goals)
    trusted = most_weights(annotations, detections) > 0
    detected = np.unique(detections.label)
    verdict = Verdict(
        images=len(images),
        groups=count_groups(images),
        classes=len(detected),
        level=settings.level,
        scores=Choice(thresholds=unchanged_thresholds(goals)),
        found_by_layout=found_by_layout,
        rare_classes=tuple(
            detections.classes.names[label] for label in detected[~trusted[detected]]
        ),
    )
    fitted = Fitted(card, network, verdict, annotations, detections, held_out=detections)
    groups = count_groups(images.take(detections.counts() > 0))
    if groups >= max(FEWEST_GROUPS, settings.folds) and trusted.any():
        fitted = _trained(config, settings, goals, fitted, before)
    return fitted._replace(card=replace(fitted.card, measured=fitted.verdict.measured()))


def _trained(
    config: Config, settings: GuardSettings, goals: Goals, untrained: Fitted, before: Outcomes
) -> Fitted:
    card, network, verdict, annotations, detections, _ = untrained
    # Images without detections teach nothing, so they play no part in dealing out the folds.
    taught, folds = detections.counts() > 0, np.full(len(detections.images), -1)
    folds[taught] = assign_folds(detections.images.groups[taught], settings.folds, config["seed"])
    labelled = LabelledSet.of(annotations, detections)
    networks = train_folds(config, labelled, folds)

    # The scores at which a deployed detector may have cut its output.
    likely_cuts = (card.floor, settings.cut, goals.threshold, *USUAL_THRESHOLDS)
    cuts = sorted({max(cut, card.floor) for cut in likely_cuts})
    held_out = [Predicted.by(networks, card, detections, folds, cut) for cut in cuts]
    when_cut = held_out[cuts.index(max(settings.cut, card.floor))]
    guard = Guard(annotations, held_out[0], when_cut, settings, config["seed"])
    scores, boxes, labels = guard.choices()

    shipped = []
    if any(choice and choice.blend for choice in (scores, boxes, labels)):
        network = train_network(config, Split.whole(labelled), "Training on all images")
        one_fold = np.zeros_like(folds)
        shipped = [Predicted.by([network], card, detections, one_fold, cut) for cut in cuts]
    finisher = Finisher(before, held_out, shipped, folds, guard.counts, settings.level, goals)
    scores, rescored = finisher.finished(scores, SCORES)

    def finished(choice: Choice | None, mode: Mode) -> Choice | None:
        if choice is None or choice.blend is None:  # the option then gives what `scores` does
            return choice and replace(choice, thresholds=scores.thresholds)
        return finisher.finished(choice, mode)[0]

    verdict = replace(
        verdict,
        scores=scores,
        boxes=finished(boxes, BOXES),
        labels=finished(labels, LABELS),
        detector_ap=float(guard.detector_aps[0]),
    )
    blend, moved_blend, relabel_blend = verdict.blends()
    card = replace(card, blend=blend, moved_blend=moved_blend, relabel_blend=relabel_blend)
    return Fitted(card, network, verdict, annotations, detections, rescored)


def _chosen_images(
    config: Config, annotations: Annotations, detections: Detections
) -> tuple[Annotations, Detections]:
    if (most := config["data"]["most_images"]) is not None:
        shuffled = np.random.default_rng(config["seed"]).permutation(len(annotations.images))
        chosen = np.sort(shuffled[:most])
        annotations, detections = annotations.on_images(chosen), detections.on_images(chosen)
    if not len(detections):
        raise InputError("there are no detections to learn from")
    if annotations.crowd.all():
        raise InputError("the annotations have no objects to learn from")
    return annotations, detections


def _card_that_keeps_scores(
    config: Config, detections: Detections, outcomes: Outcomes, goals: Goals
) -> ModelCard:
    # Where the detector's output was cut: its lowest score, rounded down to two digits.
    floor = Context(prec=2, rounding=ROUND_FLOOR).create_decimal(str(detections.scores.min()))
    sides = np.sqrt(detections.images.sizes[detections.counts() > 0].prod(axis=1))
    smallest, largest = np.quantile(sides, USUAL_SIZES).tolist()
    return ModelCard(
        network=config["model"]["network"],
        classes=detections.classes,
        class_scores=detections.class_scores is not None,
        blend=None,
        moved_blend=None,
        thresholds=tuple(class_thresholds(outcomes, goals.target).tolist()),
        floor=min(float(floor), HIGHEST_FLOOR),
        image_sides=(smallest, largest),
    )
