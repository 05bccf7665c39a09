"""A saved W&B view that compares variants. It averages seeds, and nothing else."""

from typing import Any

import wandb_workspaces.reports.v2 as panels
import wandb_workspaces.workspaces as workspaces

from lightning_ctx.metrics.error_types import KINDS
from lightning_ctx.run.tracking import STEP, VARIANT_ON_DATA


def build_dashboard(entity: str, project: str) -> workspaces.Workspace:
    """Building validates the view and needs no network; its `save` does."""
    sections: dict[str, list[Any]] = {
        "Test, at the chosen checkpoint": [
            _bars("Gain in AP over the detector", "gain/AP"),
            _bars("AP", "test/AP", "test_detector/AP"),
            _bars("AP50 and AP75", "test/AP50", "test/AP75"),
            _bars("moLRP (lower is better)", "test/moLRP", "test_detector/moLRP"),
            _bars("Parts of moLRP", "test/moLRP_loc", "test/moLRP_fp", "test/moLRP_fn"),
            _bars("LaECE (lower is better)", "test/LaECE", "test_detector/LaECE"),
        ],
        "At the threshold": [
            _bars("Precision, recall and F1", "test/precision", "test/recall", "test/F1"),
            _bars("Gain in F1", "gain/F1"),
            _bars("False alarms an image", "test/false_alarms", "test_detector/false_alarms"),
        ],
        "Training": [
            _lines("Validation AP", "val/AP", "val_detector/AP"),
            _lines("Validation moLRP", "val/moLRP", "val_detector/moLRP"),
            _lines("Loss", "train/loss", "val/loss"),
            _lines("Loss by step", "train/loss_step", x=STEP),
            _lines("Learning rate", "train/lr", x=STEP),
        ],
        "Errors": [
            _bars("False positives in the top N", *(f"errors/{kind}" for kind in KINDS[1:])),
            _precision("Precision at IoU 0.5", "C50"),
            _precision("Precision at IoU 0.75", "C75"),
        ],
        "Classes and cases": [
            panels.WeavePanelSummaryTable(table_name="results/per_class"),
            panels.MediaBrowser(title="Before and after", media_keys=["results/images"]),
        ],
    }
    return workspaces.Workspace(
        entity=entity,
        project=project,
        name="Rescoring variants",
        sections=[
            workspaces.Section(name=name, panels=content, is_open=True)
            for name, content in sections.items()
        ],
        settings=workspaces.WorkspaceSettings(x_axis="epoch", max_runs=20),
        runset_settings=workspaces.RunsetSettings(
            groupby=[workspaces.Config(VARIANT_ON_DATA)],
            pinned_columns=["summary:gain/AP", "summary:test/AP", "summary:test_data"],
        ),
    )


def _bars(title: str, *metrics: str) -> panels.BarPlot:
    return panels.BarPlot(
        title=title, metrics=list(metrics), groupby_aggfunc="mean", groupby_rangefunc="stddev"
    )


def _lines(title: str, *metrics: str, x: str = "epoch") -> panels.LinePlot:
    return panels.LinePlot(
        title=title, x=x, y=list(metrics), groupby_aggfunc="mean", groupby_rangefunc="minmax"
    )


def _precision(title: str, curve: str) -> panels.CustomChart:
    return panels.CustomChart(
        query={"summaryTable": {"tableKey": "results/pr_curves"}},
        chart_name="wandb/line/v0",
        chart_fields={"x": "recall", "y": curve},
        chart_strings={"title": title},
    )
