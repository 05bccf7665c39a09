"""The verdict as `fit` prints it."""

import math
from dataclasses import replace

from lightning_ctx.fit.options import Goals, Target
from lightning_ctx.fit.thresholds import AtTarget, AtThreshold
from lightning_ctx.fit.verdict import FEWEST_EXAMPLES, Choice, Verdict
from lightning_ctx.metrics.bootstrap import Interval
from lightning_ctx.report.wording import number, points, printable, threshold

KEPT = "Keep your scores: no gain could be shown. The saved model leaves them as they are."
HELD_OUT_NOTE = (
    "Each image was rescored by a network that never saw it. This page pools those networks' "
    "scores, while the verdict of fit takes only their order, so the two gains differ a little."
)
NAMES_SHOWN = 5


def describe(verdict: Verdict, goals: Goals) -> list[str]:
    units = f"{verdict.images:,} images"
    if verdict.groups < verdict.images:
        units += f" in {verdict.groups:,} {'stretches' if verdict.stretched else 'groups'}"
    scores = verdict.scores
    if scores.at_threshold is None or scores.at_target is None:
        kept = _best_source_kept(verdict) if verdict.sources else KEPT
        return [f"Too little data to measure a gain: {units}.", *_rare_classes(verdict), kept]
    if verdict.sources:
        return _describe_fusion(verdict, goals, units)

    lines = [
        f"The detector has {points(verdict.detector_ap)} AP on {units}.",
        f"On images held out of training, rescoring gave {_gain(scores, verdict.level)}.",
    ]
    if scores.blend is None:
        lines += [*_harm_when_cut(scores), KEPT]
    else:
        lines += [*_rare_classes(verdict), _scale(scores, goals)]
        lines += _gaps(scores, verdict.level)
    for option, change, choice in (
        ("--refine-boxes", "Moving boxes", verdict.boxes),
        ("--relabel", "Changing labels", verdict.labels),
    ):
        if choice is not None and choice.at_threshold is not None:
            lines += [f"With {option} it gave {_gain(choice, verdict.level)}."]
            lines += [f"  {_scale(choice, goals)}"] if goals.calibrated else []
            lines += _gaps(choice, verdict.level)
        elif choice is not None:
            lines += [f"{change} showed no further gain: {option} leaves them as they are."]

    if verdict.stretched and any(verdict.blends()):
        lines += [
            "The held-out stretches are from the same few videos: this holds for these cameras."
        ]
    return lines + _at_threshold(verdict)


def _describe_fusion(verdict: Verdict, goals: Goals, units: str) -> list[str]:
    assert verdict.plain_average is not None
    width = max(len(source.name) for source in verdict.sources)
    lines = [f"On {units}:", f"{'':{width}}  AP alone  adds to the plain average"]
    for source in verdict.sources:
        adds = points(source.adds, signed=True)
        lines += [f"{printable(source.name):{width}}  {points(source.ap):>8}  {adds:>25}"]
    average = _change(verdict.plain_average, verdict.level)
    lines += [""]
    if len(verdict.rare_classes) < verdict.classes:
        lines += _rare_classes(verdict, "Left out of the gains below")
    lines += [f"Over the best source, their plain average gave {average}."]
    fused = verdict.boxes if verdict.boxes and verdict.boxes.blend else verdict.scores
    if fused.blend is None:
        lines += [*_harm_when_cut(verdict.scores), _best_source_kept(verdict)]
    elif any(fused.blend.weights):
        lines += [
            f"On images held out of training, the network gave {_gain(fused, verdict.level)}."
        ]
        lines += ["`fuse` uses the network."]
    else:
        lines += ["The network showed no further gain, so `fuse` uses the plain average."]
    if fused.blend is not None:
        on_scale = "Scores are on the best source's scale, so keep its thresholds."
        lines += [_scale(fused, goals) if goals.calibrated else on_scale]
    return lines + _at_threshold(replace(verdict, scores=fused, boxes=None))


def _best_source_kept(verdict: Verdict) -> str:
    name = printable(max(verdict.sources, key=lambda source: source.ap).name)
    return f"Keep your best source, {name}: no gain could be shown. `fuse` returns its rows."


def _gaps(choice: Choice, level: float) -> list[str]:
    if choice.blend is None or choice.gain_with_gaps_filled is None:
        return []
    if not choice.blend.fills_gaps:
        return ["  Filling gaps showed no further gain: --fill-gaps adds no rows."]
    return [f"  With --fill-gaps too it gave {_change(choice.gain_with_gaps_filled, level)}."]


def _at_threshold(verdict: Verdict) -> list[str]:
    scores = verdict.scores
    assert scores.at_threshold is not None and scores.at_target is not None
    lines = ["", *_table(verdict, scores.at_threshold, scores.at_target)]
    if alarms := _at_equal_recall(verdict, scores.at_threshold):
        lines += ["", *alarms]
    if verdict.found_by_layout and any(verdict.blends()):
        lines += [
            "",
            "Many images are near copies of others, by their layout. If they are frames of videos,",
            "others may be related too, and `fit` cannot tell whether these gains hold on other",
            "videos. So it limits the network's weight. Name each image's video with --group.",
        ]
    return lines


def _gain(choice: Choice, level: float) -> str:
    assert choice.gain is not None
    text, weight = _change(choice.gain, level), max(choice.blend.weights) if choice.blend else 0
    if weight and choice.gain.low <= 0:
        text += f": likely but not sure, so the network has a weight of {weight:g}"
    return text


def _change(gain: Interval, level: float) -> str:
    change, low, high = (points(value, signed=True) for value in vars(gain).values())
    return f"{change} AP ({level:.0%} interval {low} to {high})"


def _harm_when_cut(choice: Choice) -> list[str]:
    if choice.gain and choice.gain_when_cut and choice.gain_when_cut < 0 < choice.gain.low:
        return [f"It gave {100 * choice.gain_when_cut:+.2g} AP once weak rows were cut away."]
    return []


def _rare_classes(verdict: Verdict, fate: str = "Not rescored") -> list[str]:
    names = [printable(name) for name in verdict.rare_classes]
    if len(names) > NAMES_SHOWN:
        names[NAMES_SHOWN:] = [f"and {len(names) - NAMES_SHOWN:,} more"]
    line = f"{fate}, with under {FEWEST_EXAMPLES} unrelated examples: {', '.join(names)}."
    return [line] if names else []


def _scale(choice: Choice, goals: Goals) -> str:
    if not goals.calibrated:
        return "Scores stay on the detector's scale, so keep your thresholds."
    pairs = (f"{old} becomes {threshold(new)}" for old, new in choice.thresholds.items())
    return f"Score thresholds: {', '.join(pairs)}."


def _table(verdict: Verdict, figures: AtThreshold, kept: AtTarget) -> list[str]:
    old, new = ("the best source", "fused") if verdict.sources else ("the detector", "rescored")
    rows = {f"{old} at {figures.threshold:g}": figures.before}
    for title, choice in ((new, verdict.scores), ("with --refine-boxes", verdict.boxes)):
        if choice and choice.blend and choice.at_threshold:
            rows[title] = choice.at_threshold.after
    rows[f"with --keep, for {_goal(kept.target)}"] = kept.figures
    width = max(map(len, rows))
    lines = [f"{'':{width}}  precision  recall      F1  false alarms an image"]
    for title, row in rows.items():
        precision, recall, f1 = (points(row[name]) for name in ("precision", "recall", "F1"))
        alarms = _alarms(row["false_alarms"])
        lines += [f"{title:{width}}  {precision:>9}  {recall:>6}  {f1:>6}  {alarms}"]
    if kept.target.value is not None and kept.reachable:
        low, high = (points(end) for end in kept.interval)
        lines += [
            f"That {kept.target.figure} has a {verdict.level:.0%} interval of {low} to {high}."
        ]
    if not kept.reachable:
        lines += [f"No threshold reaches {_goal(kept.target)}; those of --keep come nearest."]
    return lines


def _at_equal_recall(verdict: Verdict, figures: AtThreshold) -> list[str]:
    lines: list[str] = []
    if not figures.before["recall"]:
        return lines
    if verdict.scores.blend is not None:
        lines += [f"At the same recall, {_change_in_alarms(figures, verdict.level)}."]
    if verdict.boxes and verdict.boxes.at_threshold:
        change = _change_in_alarms(verdict.boxes.at_threshold, verdict.level)
        lines += [f"With --refine-boxes, at the same recall, {change}."]
    if verdict.classes == 1:
        return lines
    alone, both = _alarms(figures.alarms_by_class_thresholds), _alarms(figures.alarms_by_both)
    if verdict.scores.blend is None:
        lines += [f"At the same recall, a threshold for each class gives {alone} false alarms."]
    else:
        lines += [f"A threshold for each class gives {alone} alone, and {both} with rescoring."]
        if not figures.change_from_class_thresholds.high < 0:
            lines += ["So at this recall such thresholds alone do as well, to within noise."]
    return lines


def _change_in_alarms(figures: AtThreshold, level: float) -> str:
    if math.isnan(figures.alarms_after):
        return "no threshold finds as many objects"
    before, after = _alarms(figures.alarms_before), _alarms(figures.alarms_after)
    if before == after:
        return f"false alarms stay at {before} an image"
    verb = "fall" if figures.alarms_after < figures.alarms_before else "rise"
    noise = _noise(figures.alarms_change, level)
    return f"false alarms {verb} from {before} to {after} an image ({noise})"


def _noise(change: Interval, level: float) -> str:
    if change.low <= 0 <= change.high:
        return "within noise"
    return f"{level:.0%} interval {change.low:+.3f} to {change.high:+.3f}"


def _goal(target: Target) -> str:
    return "the best F1" if target.value is None else f"a {target.figure} of {target.value:g}"


def _alarms(count: float) -> str:
    return number(count, "false_alarms")
