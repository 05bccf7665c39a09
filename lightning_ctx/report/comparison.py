"""The tables of a paper over many runs. Runs that were tested on different data are kept apart."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from pathlib import Path

from lightning_ctx.core.run_files import (
    AVERAGE,
    BASELINE,
    FILLED,
    INPUT_MAPS,
    REFINED,
    REPORT_FILE,
    RESCORED,
    WBF,
)
from lightning_ctx.metrics.summary import AP_FIGURES, LOWER_IS_BETTER, LRP_FIGURES
from lightning_ctx.metrics.thresholds import AT_EQUAL_RECALL, THRESHOLD_FIGURES, USUAL_THRESHOLD
from lightning_ctx.report import wording
from lightning_ctx.report.runs import Run
from lightning_ctx.report.tables import Cell, Columns, FigureTable, Name, Number
from lightning_ctx.report.variants import Variant, find_variants, grouped

ROW_SUFFIXES = {
    RESCORED: "",
    REFINED: " + boxes",
    FILLED: " + boxes, gaps filled",
    INPUT_MAPS: ", input maps",
    AVERAGE: ", plain average",
    WBF: ", tuned WBF",
}
CHANGE_TABLES = (("F1", AT_EQUAL_RECALL), ("precision", "recall"), ("false_alarms",))
MEANS = "Points out of 100: mean ± standard deviation over seeds."
INTERVALS = "Brackets hold 95% intervals over test images and seeds, paired by image."
GAIN = "Changes are against each run's own detector. The best variant gains most by scores alone."
OWN_DETECTORS = "The detector's figures differ between variants, as when one decodes more labels."
AT_THRESHOLD = "Pooled over classes, at IoU 0.5. False alarms are for each image."


@dataclass(frozen=True)
class Comparison:
    """Of the runs on one set of test data."""

    test_data: str
    title: str
    simulated: bool
    variants: list[Variant]  # by their gain, with upper bounds last
    best: Variant | None
    detectors: dict[Hashable, Variant]  # by `_detector_key`

    @classmethod
    def of(cls, runs: list[Run]) -> Comparison:
        def rank(variant: Variant) -> tuple[bool, float]:
            return variant.runs[0].metrics.upper_bound, -(variant.change("AP").value or 0.0)

        variants = sorted(find_variants(runs), key=rank)
        rivals = [variant for variant in variants if not variant.runs[0].metrics.upper_bound]
        best = rivals[0] if len(rivals) > 1 else None

        by_detector, detectors = grouped(variants, _detector_key), {}
        for number, group in enumerate(by_detector, start=1):
            first = max(group, key=lambda variant: bool(variant.details))  # older runs know less
            name = f"{BASELINE.title} {number}" if len(by_detector) > 1 else BASELINE.title
            distinct = grouped(first.runs, _detector_ap)
            runs_of_each = [repeats[0] for repeats in distinct]
            detectors[_detector_key(first)] = Variant(name, runs_of_each, BASELINE)
        newest = runs[-1].metrics
        return cls(newest.test_data, _title(runs), newest.simulated, variants, best, detectors)

    @property
    def rows(self) -> list[Variant]:
        """Each variant under each of its scorings, then the detector."""
        rows = []
        for variant in self.variants:
            for scoring, suffix in ROW_SUFFIXES.items():
                if runs := [run for run in variant.runs if scoring in run.metrics.figures()]:
                    rows.append(Variant(variant.name + suffix, runs, scoring))
        return [*rows, *self.detectors.values()]

    def tables(self, brief: bool = False) -> list[FigureTable]:
        """The gain first. Tables of figures that no run has are left out."""
        rows = self.rows
        changed = [row for row in rows if row.scoring != BASELINE]
        gain_note = f"{MEANS} {INTERVALS} {GAIN}"
        if len(self.detectors) > 1:
            gain_note += f" {OWN_DETECTORS}"
        lrp = self._changes(rows, LRP_FIGURES[:1]) | self._values(rows, LRP_FIGURES)
        tables = [
            FigureTable.of("Gain", self._gains(changed), gain_note),
            FigureTable.of("AP", self._values(rows, AP_FIGURES), MEANS),
            FigureTable.of("LRP (lower is better)", lrp, MEANS),
        ]
        if any(row.value("F1").value is not None for row in rows):
            note = f"{MEANS} {AT_THRESHOLD}"
            tables.append(FigureTable.of("Figures at a threshold", self._at_threshold(rows), note))
            for figures in CHANGE_TABLES[:1] if brief else CHANGE_TABLES:
                changes = self._changes(changed, figures)
                title = f"Change in {', and in '.join(map(wording.title, figures))}"
                tables.append(FigureTable.of(title, changes, f"{note} {INTERVALS}"))
        return tables

    def class_table(self, figure: str) -> FigureTable | None:
        """A column for each variant, with the best of each row marked. None if no run has any."""
        columns = [*self.detectors.values(), *self.variants]
        values = [column.by_class(figure) for column in columns]
        classes = list(dict.fromkeys(key for column in values for key in column))
        rivals = [
            column.scoring == BASELINE or not column.runs[0].metrics.upper_bound
            for column in columns
        ]
        rows: list[list[Cell]] = []
        for key in classes:
            numbers = [Number(column.get(key), figure) for column in values]
            rows.append([key[1], *_best_marked(numbers, rivals)])
        if not rows:
            return None
        title = f"{wording.title(figure)} of each class"
        note = "The mean over seeds. The best of each row is bold."
        return FigureTable(title, ["class", *(each.name for each in columns)], rows, note)

    def run_table(self) -> FigureTable:
        rows: list[list[Cell]] = [
            [
                variant.name,
                run.metrics.seed,
                _epoch(run),
                replace(variant, runs=[run]).change("AP"),
                Name(_short_path(run), link=_report_of(run)),
            ]
            for variant in self.variants
            for run in variant.runs
        ]
        header = ["variant", "seed", "tested epoch", "AP change", "run"]
        return FigureTable("Runs", header, rows)

    def sheet(self, class_figures: list[str]) -> FigureTable:
        """Every figure in one table with a row for each variant, as a spreadsheet wants it."""
        rows = self.rows
        columns: Columns = {"test data": [self.test_data] * len(rows)}
        columns |= self._gains(rows) | self._values(rows, (*AP_FIGURES, *LRP_FIGURES))
        columns |= self._at_threshold(rows)
        columns |= self._changes(rows, ("moLRP", *THRESHOLD_FIGURES, AT_EQUAL_RECALL))
        columns["data"] = [self.title] * len(rows)
        for figure in class_figures:
            values = [row.by_class(figure) for row in rows]
            for key in dict.fromkeys(key for row in values for key in row):
                name = f"{wording.title(figure)} of {key[1]}"
                name = f"{name} ({key[0] + 1})" if name in columns else name
                columns[name] = [Number(row.get(key), figure) for row in values]
        return FigureTable.of(self.title, columns)

    def captioned_tables(
        self, class_figures: list[str], brief: bool = False, with_runs: bool = False
    ) -> list[FigureTable]:
        """Each names its data, so that it can stand alone."""
        tables = [*self.tables(brief), *filter(None, map(self.class_table, class_figures))]
        if with_runs:
            tables.append(self.run_table())
        warning = f" {wording.SIMULATED}" if self.simulated else ""
        return [
            replace(table, title=f"{table.title} on {self.title}", note=table.note + warning)
            for table in tables
        ]

    def _names(self, rows: list[Variant]) -> Columns:
        return {"variant": [Name(row.name, best=row == self.best) for row in rows]}

    def _values(self, rows: list[Variant], figures: tuple[str, ...]) -> Columns:
        return self._names(rows) | {
            wording.title(figure): [row.value(figure) for row in rows] for figure in figures
        }

    def _changes(self, rows: list[Variant], figures: tuple[str, ...]) -> Columns:
        return self._names(rows) | {
            f"{wording.title(figure)} change": [
                "" if row.scoring == BASELINE else row.change(figure) for row in rows
            ]
            for figure in figures
        }

    def _gains(self, rows: list[Variant]) -> Columns:
        changed = [row if row.scoring != BASELINE else None for row in rows]
        columns = self._changes(rows, ("AP",))
        if best := self.best:
            columns["against the best"] = [
                row.against(best) if row and row != best else "" for row in changed
            ]
        if len(self.detectors) > 1:
            columns["from"] = [
                self.detectors[_detector_key(row)].name if row else "" for row in changed
            ]
        columns["seeds"] = [len(row.runs) if row else "" for row in changed]
        columns["tested epoch"] = [_epochs(row) if row else "" for row in changed]
        return columns

    def _at_threshold(self, rows: list[Variant]) -> Columns:
        thresholds: list[Cell] = [row.runs[0].settings.get("threshold", "") for row in rows]
        values = self._values(rows, THRESHOLD_FIGURES)
        return self._names(rows) | {"threshold": thresholds} | values


def compare_runs(runs: list[Run]) -> list[Comparison]:
    """`runs` are oldest first."""
    return [Comparison.of(group) for group in grouped(runs, lambda run: run.metrics.test_data)]


def _title(runs: list[Run]) -> str:
    """As in "val.json (1,980 test images, 3f2a9c01)". The digest tells namesakes apart."""
    newest = runs[-1].metrics
    name = next((run.data_name for run in reversed(runs) if run.data_name), "test data")
    if newest.simulated and "simulated" not in name.lower():
        name = f"simulated {name}"
    if newest.test_images is None:
        return f"{name} {newest.test_data[:8]}"
    return f"{name} ({newest.test_images:,} test images, {newest.test_data[:8]})"


def _detector_key(variant: Variant) -> Hashable:
    """Equal for variants whose detector has the same AP, as it is written, and threshold."""
    threshold = variant.runs[0].settings.get("threshold", str(USUAL_THRESHOLD))
    return threshold, frozenset(map(_detector_ap, variant.runs))


def _detector_ap(run: Run) -> str:
    return wording.points(run.metrics.baseline.get("AP"))


def _best_marked(numbers: list[Number], rivals: list[bool]) -> list[Number]:
    """Those that are written as the best one is, unless all are."""
    running = [n for n, rival in zip(numbers, rivals, strict=True) if rival and n.value is not None]
    if len({number.text for number in running}) < 2:
        return numbers
    pick = min if numbers[0].figure in LOWER_IS_BETTER else max
    best = pick(running, key=lambda number: number.value or 0.0)
    return [
        replace(number, best=rival and number.text == best.text)
        for number, rival in zip(numbers, rivals, strict=True)
    ]


def _epoch(run: Run) -> str:
    return "" if run.metrics.chosen_epoch is None else str(run.metrics.chosen_epoch)


def _epochs(variant: Variant) -> str:
    return ", ".join(filter(None, map(_epoch, variant.runs)))


def _short_path(run: Run) -> str:
    return f"{run.folder.parent.name}/{run.folder.name}"


def _report_of(run: Run) -> Path:
    report = run.folder / REPORT_FILE
    return report if report.exists() else run.folder
