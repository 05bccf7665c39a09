"""`fit`: train in folds, trust the network as far as held-out images show, ship one network."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from lightning_ctx.core.detections import Annotations, Array, Detections
from lightning_ctx.core.errors import InputError
from lightning_ctx.core.settings import Config, validated
from lightning_ctx.data.labelled import LabelledSet, Split
from lightning_ctx.data.splits import assign_folds, random_part
from lightning_ctx.fit.finishing import USUAL_THRESHOLDS, Finisher, unchanged_thresholds
from lightning_ctx.fit.fusion import FusionInputs, contributions, tuned_fusion
from lightning_ctx.fit.held_out import BOXES, LABELS, SCORES, Predicted, train_folds
from lightning_ctx.fit.inputs import Inputs
from lightning_ctx.fit.options import Goals
from lightning_ctx.fit.thresholds import class_thresholds
from lightning_ctx.fit.verdict import Choice, Guard, GuardSettings, Verdict, most_weights
from lightning_ctx.fit.video import VideoInputs, video_inputs
from lightning_ctx.formats.near_copies import group_near_copies
from lightning_ctx.linking.frames import Video, is_added
from lightning_ctx.metrics.bootstrap import FEWEST_GROUPS, average_precision, count_groups
from lightning_ctx.metrics.thresholds import Outcomes
from lightning_ctx.networks import Network, build_network
from lightning_ctx.rescoring.card import ModelCard
from lightning_ctx.training.settings import run_settings, with_members
from lightning_ctx.training.trainer import train_network

USUAL_SIZES = (0.02, 0.98)  # quantiles of the fitted images' sizes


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
    """For one detector, on stills."""
    network = _untrained(config, annotations)
    annotations, (detections,), found_by_layout = _prepared(config, annotations, [detections])
    if not network.reads_class_scores:
        detections = replace(detections, class_scores=None)
    return _fit(config, Inputs(annotations, detections), goals, found_by_layout=found_by_layout)


def fit_fusion(
    config: Config,
    annotations: Annotations,
    sources: Sequence[Detections],
    names: Sequence[str],
    goals: Goals | None = None,
) -> Fitted:
    """For several sources, each on the annotations' images and classes."""
    config = with_members(config, len(sources))
    _untrained(config, annotations)
    sources = [replace(rows, class_scores=None) for rows in sources]
    annotations, sources, found_by_layout = _prepared(config, annotations, sources)
    inputs = tuned_fusion(annotations, sources, names)
    facts = {"found_by_layout": found_by_layout, "sources": contributions(inputs)}
    return _fit(config, inputs, goals, **facts)


def fit_video(
    config: Config,
    annotations: Annotations,
    all_frames: Detections,
    live: bool = False,
    goals: Goals | None = None,
) -> Fitted:
    """For frames, whose images have `frames`. The annotations may be on only some of them."""
    config = with_members(config, len(Video(live).steps), Video(live).steps)
    _untrained(config, annotations)
    annotations = annotations.on_images(_chosen_images(config, annotations))
    _refuse_emptiness(annotations, [all_frames])
    inputs = video_inputs(annotations, replace(all_frames, class_scores=None), live)
    return _fit(config, inputs, goals, stretched=inputs.stretched)


def _untrained(config: Config, annotations: Annotations) -> Network:
    run_settings(config)
    validated(GuardSettings, config["guard"], "guard")
    network = build_network(len(annotations.classes), **config["model"]["network"])
    if network.needs_labels:
        raise InputError(f"{config['name']} reads the true labels, so it cannot be deployed")
    return network


def _fit(config: Config, inputs: Inputs, goals: Goals | None, **facts: Any) -> Fitted:
    """`facts` are fields of the verdict."""
    settings, goals = validated(GuardSettings, config["guard"], "guard"), goals or Goals()
    annotations, detections = inputs.annotations, inputs.detector
    _refuse_emptiness(annotations, [detections])
    before = Outcomes.of(annotations, detections)
    card = _card_that_keeps_scores(config, inputs, before, goals)
    rows = inputs.rows(card.floor)
    trusted, detected = most_weights(annotations, rows) > 0, np.unique(rows.label)
    verdict = Verdict(
        images=len(annotations.images),
        groups=count_groups(annotations.images),
        classes=len(detected),
        level=settings.level,
        scores=Choice(thresholds=unchanged_thresholds(goals)),
        rare_classes=tuple(rows.classes.names[label] for label in detected[~trusted[detected]]),
        **facts,
    )
    network = _untrained(config, annotations)
    fitted = Fitted(card, network, verdict, annotations, detections, held_out=detections)
    groups = count_groups(annotations.images.take(rows.counts() > 0))
    if groups >= max(FEWEST_GROUPS, settings.folds_for(groups)) and (trusted.any() or card.fusion):
        fitted = _trained(config, goals, inputs, rows, fitted, before)
    return fitted._replace(card=replace(fitted.card, measured=fitted.verdict.measured()))


def _trained(
    config: Config,
    goals: Goals,
    inputs: Inputs,
    rows: Detections,
    untrained: Fitted,
    before: Outcomes,
) -> Fitted:
    card, network, verdict, annotations, detections, _ = untrained
    settings = validated(GuardSettings, config["guard"], "guard")
    # Images without detections teach nothing, so they play no part in dealing out the folds.
    taught, folds = rows.counts() > 0, np.full(len(rows.images), -1)
    fold_count = settings.folds_for(count_groups(rows.images.take(taught)))
    folds[taught] = assign_folds(rows.images.groups[taught], fold_count, config["seed"])
    labelled = LabelledSet.of(annotations, rows)
    networks = train_folds(config, labelled, folds)

    # The scores at which a deployed detector may have cut its output.
    likely_cuts = (settings.cut, goals.threshold, *USUAL_THRESHOLDS)
    at_cuts = {card.floor: rows}
    at_cuts |= {cut: inputs.rows(cut) for cut in sorted(set(likely_cuts)) if cut > card.floor}

    def predicted(networks: list[Network], folds: Array) -> dict[float, Predicted]:
        return {
            cut: Predicted.by(networks, card, its_rows, inputs.detector_at(cut), folds, cut)
            for cut, its_rows in at_cuts.items()
        }

    def without_added(by_cut: dict[float, Predicted]) -> dict[float, Predicted]:
        if card.video is None:
            return by_cut
        return {cut: each.take(~is_added(each.detections)) for cut, each in by_cut.items()}

    with_added = predicted(networks, folds)
    held_out = without_added(with_added)
    when_cut = held_out[max(settings.cut, card.floor)]
    guard = Guard(
        annotations,
        held_out[card.floor],
        when_cut,
        settings,
        config["seed"],
        may_leak=verdict.found_by_layout or verdict.stretched,
    )
    scores, boxes, labels = guard.choices()
    if card.video is not None and not card.video.live and boxes is not None:
        scores = guard.with_gaps_filled(scores, SCORES, with_added[card.floor])
        boxes = guard.with_gaps_filled(boxes, BOXES, with_added[card.floor])

    blends = [choice.blend for choice in (scores, boxes, labels) if choice and choice.blend]
    if any(any(blend.weights) for blend in blends):
        network = train_network(config, Split.whole(labelled), "Training on all images")
    shipped = without_added(predicted([network], np.zeros_like(folds))) if blends else {}
    finisher = Finisher(
        before,
        [*held_out.values()],
        [*shipped.values()],
        folds,
        guard.counts,
        settings.level,
        goals,
    )
    scores, rescored = finisher.finished(scores, SCORES)
    if boxes is not None and boxes.blend is not None:
        boxes, moved = finisher.finished(boxes, BOXES)
        rescored = moved if card.fusion else rescored  # `fuse` always takes the best boxes
    if labels is not None and labels.blend is not None:
        labels, _ = finisher.finished(labels, LABELS)

    def filled_in(choice: Choice | None) -> Choice | None:
        """An option that was turned down gives what `scores` does."""
        turned_down = choice is not None and choice.blend is None
        return replace(choice, thresholds=scores.thresholds) if choice and turned_down else choice

    verdict = replace(
        verdict,
        scores=scores,
        boxes=filled_in(boxes),
        labels=filled_in(labels),
        detector_ap=average_precision(annotations, detections, limit=None),
        plain_average=guard.plain_average[0].gain if card.fusion else None,
    )
    blend, moved_blend, relabel_blend = verdict.blends()
    card = replace(card, blend=blend, moved_blend=moved_blend, relabel_blend=relabel_blend)
    return Fitted(card, network, verdict, annotations, detections, replace(rescored, members=None))


def _prepared(
    config: Config, annotations: Annotations, sources: Sequence[Detections]
) -> tuple[Annotations, list[Detections], bool]:
    """On the chosen images, with near copies grouped; and whether those are as many as in video."""
    if config["data"]["most_images"] is not None:
        chosen = _chosen_images(config, annotations)
        annotations, sources = annotations.on_images(chosen), [s.on_images(chosen) for s in sources]
    _refuse_emptiness(annotations, sources)
    images, found_by_layout = group_near_copies(annotations)
    grouped = [replace(rows, images=images) for rows in sources]
    return replace(annotations, images=images), grouped, found_by_layout


def _chosen_images(config: Config, annotations: Annotations) -> Array:
    images = np.arange(len(annotations.images))
    return random_part(images, config["data"]["most_images"], config["seed"])


def _refuse_emptiness(annotations: Annotations, sources: Sequence[Detections]) -> None:
    if not all(map(len, sources)):
        raise InputError("there are no detections to learn from")
    if annotations.crowd.all():
        raise InputError("the annotations have no objects to learn from")


def _card_that_keeps_scores(
    config: Config, inputs: Inputs, outcomes: Outcomes, goals: Goals
) -> ModelCard:
    detections = inputs.detector
    fusion = inputs.fusion if isinstance(inputs, FusionInputs) else None
    floor = (inputs.all_frames if isinstance(inputs, VideoInputs) else detections).floor()
    sides = np.sqrt(detections.images.sizes[detections.counts() > 0].prod(axis=1))
    smallest, largest = np.quantile(sides, USUAL_SIZES).tolist()
    return ModelCard(
        network=config["model"]["network"],
        classes=detections.classes,
        class_scores=detections.class_scores is not None,
        blend=None,
        moved_blend=None,
        thresholds=tuple(class_thresholds(outcomes, goals.target).tolist()),
        floor=0.0 if fusion else floor,  # each source has its own
        image_sides=(smallest, largest),
        fusion=fusion,
        video=inputs.video if isinstance(inputs, VideoInputs) else None,
    )
