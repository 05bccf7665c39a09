"""Put runs together as variants, and measure each variant over its seeds."""

import zlib
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from statistics import fmean, stdev

import numpy as np

from lightning_ctx.core.detections import Array
from lightning_ctx.core.errors import say
from lightning_ctx.core.run_files import BASELINE, RESCORED, Scoring
from lightning_ctx.metrics.bootstrap import Interval
from lightning_ctx.metrics.thresholds import AT_EQUAL_RECALL, change_in
from lightning_ctx.report.details import Details
from lightning_ctx.report.runs import Run
from lightning_ctx.report.tables import Number
from lightning_ctx.report.wording import difference


@dataclass(frozen=True)
class Variant:
    """Runs that differ only in their seed, under one of their scorings."""

    name: str
    runs: list[Run]
    scoring: Scoring = RESCORED

    @property
    def details(self) -> list[Details]:
        """Each run's; none unless every run has them, on the same resamples and classes."""
        found = [run.details for run in self.runs if run.details]
        usable = [each for each in found if self.scoring.key in each.scorings]
        alike = len({(each.draws, *each.classes) for each in usable}) == 1
        return usable if alike and len(usable) == len(self.runs) else []

    def value(self, figure: str) -> Number:
        return over_seeds([_figure(run, self.scoring, figure) for run in self.runs], figure)

    def change(self, figure: str) -> Number:
        """Against each run's own detector."""
        changes = [
            difference(_figure(run, BASELINE, figure), _figure(run, self.scoring, figure))
            for run in self.runs
        ]
        resampled, interval = self._resampled_changes(figure), None
        if resampled is not None:
            interval = Interval.paired(resampled, self.details[0].groups)
        mean = over_seeds(changes, figure)
        return Number(mean.value, figure, is_change=True, spread=mean.spread, interval=interval)

    def against(self, other: Variant) -> Number:
        """This variant's gain in AP less the other's, on the resamples that they share."""
        ours, theirs = self._resampled_changes("AP"), other._resampled_changes("AP")
        interval = None
        if ours is not None and theirs is not None:
            shared = min(len(ours), len(theirs))
            if self.details[0].draws == other.details[0].draws:
                interval = Interval.paired(ours[:shared] - theirs[:shared], self.details[0].groups)
        gap = difference(other.change("AP").value, self.change("AP").value)
        return Number(gap, "AP", is_change=True, interval=interval)

    def by_class(self, figure: str) -> dict[tuple[int, str], float | None]:
        """The mean over seeds, by the place and name of each class."""
        seeds = [each.scorings[self.scoring.key].per_class[figure] for each in self.details]
        means = [over_seeds(values, figure).value for values in zip(*seeds, strict=True)]
        return dict(zip(enumerate(self.details[0].classes), means, strict=True)) if seeds else {}

    def _resampled_changes(self, figure: str) -> Array | None:
        """(1 + R,) the mean change over seeds. Each resample draws the seeds anew, too."""
        details = self.details
        if not details or figure not in details[0].scorings[BASELINE.key].resampled:
            return None
        shared = 1 + min(each.resamples for each in details)
        before, after = (
            np.array([each.scorings[key].resampled[figure][:shared] for each in details], float)
            for key in (BASELINE.key, self.scoring.key)
        )
        changes = change_in(figure, before, after)  # (seeds, 1 + R)
        # Variants are trained apart, so each draws its seeds from a stream of its own.
        random = np.random.default_rng(zlib.crc32(ascii(self.name).encode()))
        drawn = random.integers(len(details), size=changes.shape)
        drawn[:, 0] = np.arange(len(details))
        return np.asarray(np.take_along_axis(changes, drawn, axis=0).mean(axis=0))


def find_variants(runs: list[Run]) -> list[Variant]:
    """`runs` are oldest first. Of two with the same settings, data and seed, the newer counts."""
    experiments = grouped(runs, lambda run: run.metrics.variant)
    return [variant for experiment in experiments for variant in _variants_of(experiment)]


def _variants_of(runs: list[Run]) -> list[Variant]:
    """One experiment's runs by their settings and training data, named for what differs."""
    names = sorted({name for run in runs for name in run.settings})
    varied = [name for name in names if len({run.settings.get(name) for run in runs}) > 1]
    variants = []
    for alike in grouped(runs, lambda run: tuple(map(run.settings.get, varied))):
        by_data = grouped(alike, lambda run: run.training_data)
        for group in by_data:
            first = group[0]
            words = [first.metrics.variant]
            words += [f"{name}={first.settings[name]}" for name in varied if name in first.settings]
            if len(by_data) > 1:
                words.append(f"trained on {first.training_data or 'unrecorded data'}")
            if first.metrics.upper_bound:
                words.append("(upper bound)")
            variants.append(Variant(" ".join(words), _newest_of_each_seed(group)))
    return variants


def _newest_of_each_seed(runs: list[Run]) -> list[Run]:
    kept = []
    for *older, newest in grouped(runs, lambda run: run.metrics.seed):
        for run in older:
            say(f"{run.folder}: left out, because {newest.folder} repeats it")
        kept.append(newest)
    return sorted(kept, key=lambda run: run.metrics.seed)


def _figure(run: Run, scoring: Scoring, figure: str) -> float | None:
    if figure != AT_EQUAL_RECALL:
        return run.metrics.figures()[scoring].get(figure)
    details = run.details.scorings.get(scoring.key) if run.details else None
    return details.resampled[figure][0] if details else None


def over_seeds(values: Iterable[float | None], figure: str) -> Number:
    """Undefined unless every seed has a value: a mean of some would pass for the mean of all."""
    values = list(values)
    defined = [value for value in values if value is not None]
    if len(defined) < len(values):
        return Number(None, figure)
    return Number(fmean(defined), figure, spread=stdev(defined) if len(defined) > 1 else None)


def grouped[Item](items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    groups: dict[Hashable, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())
