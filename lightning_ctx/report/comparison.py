"""The thesis's tables over many runs. Runs that were tested on different data are kept apart."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from statistics import fmean, stdev
from typing import TypeVar

from lightning_ctx.core.errors import say
from lightning_ctx.metrics.summary import AP_FIGURES, LRP_FIGURES, Figures
from lightning_ctx.report.runs import Run
from lightning_ctx.report.tables import Cell, FigureTable, Points
from lightning_ctx.report.wording import SIMULATED, difference

Item = TypeVar("Item")

OUTCOMES = {"rescored": "", "refined": " + boxes", "input_maps": ", input maps"}
TABLES = {"AP": AP_FIGURES, "LRP (lower is better)": LRP_FIGURES}
NOTE = "Points out of 100: mean ± standard deviation over seeds."
OWN_BASELINES = "Baselines differ: each change is against the nearest detector row above it."


@dataclass(frozen=True)
class Variant:
    name: str
    runs: list[Run]  # one for each seed


@dataclass(frozen=True)
class Comparison:
    """Of the runs on one set of test data."""

    title: str
    variants: list[Variant]
    tables: list[FigureTable]


@dataclass(frozen=True)
class _Row:
    name: str
    figures: list[Figures]  # one for each seed
    baselines: list[Figures] | None = None  # None on a detector's row


def compare_runs(runs: list[Run]) -> list[Comparison]:
    """`runs` are oldest first. Of two with the same settings and seed, the newer counts."""
    return [_comparison(group) for group in _grouped(runs, lambda run: run.results.test_data)]


def _comparison(runs: list[Run]) -> Comparison:
    digest, simulated = runs[0].results.test_data, runs[0].results.simulated
    title = f"{'simulated ' * simulated}test data {digest[:8]}"
    by_experiment = _grouped(runs, lambda run: run.results.variant)
    variants = [variant for group in by_experiment for variant in _variants(group)]
    blocks = _blocks(variants)
    note = " ".join([NOTE, *[OWN_BASELINES] * (len(blocks) > 1), *[SIMULATED] * simulated])
    tables = [
        FigureTable(
            f"{name} on {title}",
            ["variant", "seeds", figures[0], f"{figures[0]} change", *figures[1:]],
            [_cells(row, figures) for block in blocks for row in block],
            note,
            digest,
        )
        for name, figures in TABLES.items()
    ]
    return Comparison(title, variants, tables)


def _variants(runs: list[Run]) -> list[Variant]:
    """One experiment's runs by their settings, each named for those in which they differ."""
    names = sorted({name for run in runs for name in run.settings})
    varied = [name for name in names if len({run.settings.get(name) for run in runs}) > 1]
    variants = []
    for group in _grouped(runs, lambda run: tuple(map(run.settings.get, varied))):
        results, settings = group[0].results, group[0].settings
        overrides = [f"{name}={settings[name]}" for name in varied if name in settings]
        name = " ".join([results.variant, *overrides, *["(upper bound)"] * results.upper_bound])
        by_seed = _grouped(group, lambda run: run.results.seed)
        for *older, newest in by_seed:
            for run in older:
                say(f"{run.folder}: left out, because {newest.folder} repeats it")
        variants.append(Variant(name, [repeats[-1] for repeats in by_seed]))
    return variants


def _blocks(variants: list[Variant]) -> list[list[_Row]]:
    """For each baseline its own row, then its variants from the best down. Upper bounds go last."""

    def baselines(variant: Variant) -> list[Figures]:
        return [run.results.baseline for run in variant.runs]

    def rank(variant: Variant) -> tuple[bool, float]:
        ap = _summarise([run.results.rescored.get("AP") for run in variant.runs]).value
        return variant.runs[0].results.upper_bound, -(ap or 0.0)

    blocks = []
    for group in _grouped(
        sorted(variants, key=rank),
        lambda variant: frozenset(figures.get("AP") for figures in baselines(variant)),
    ):
        distinct = _grouped(baselines(group[0]), lambda figures: figures.get("AP"))
        block = [_Row("detector", [repeats[0] for repeats in distinct])]
        for variant in group:
            for outcome, suffix in OUTCOMES.items():
                results = [run.results for run in variant.runs if getattr(run.results, outcome)]
                if results:
                    figures = [getattr(result, outcome) for result in results]
                    own = [result.baseline for result in results]
                    block.append(_Row(variant.name + suffix, figures, own))
        blocks.append(block)
    return blocks


def _cells(row: _Row, names: tuple[str, ...]) -> list[Cell]:
    first, *others = (_summarise([figures.get(name) for figures in row.figures]) for name in names)
    if row.baselines is None:
        return [row.name, "", first, "", *others]
    pairs = zip(row.baselines, row.figures, strict=True)
    changes = [difference(old.get(names[0]), new.get(names[0])) for old, new in pairs]
    return [row.name, len(row.figures), first, _summarise(changes, names[0]), *others]


def _summarise(values: list[float | None], change_in: str | None = None) -> Points:
    defined = [value for value in values if value is not None]
    spread = stdev(defined) if len(defined) > 1 else None
    return Points(fmean(defined) if defined else None, spread, change_in)


def _grouped(items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    groups: dict[Hashable, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())
