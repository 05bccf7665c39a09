import pytest
import yaml
from hydra import compose, initialize_config_dir

from lightning_ctx.training.config import CONFIG_ROOT
from tests.cli.commands import run as command

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:wandb_workspaces")


def test_every_panel_names_what_every_run_logs(runs):
    pytest.importorskip("wandb_workspaces")
    from lightning_ctx.run.tracking.dashboard import build_dashboard

    view = build_dashboard("entity", "project")
    assert view._to_model().spec.model_dump_json()  # what `save` would send
    panels = [panel for section in view.sections for panel in section.panels]
    assert len(panels) > 10
    for run in runs:
        for panel in panels:
            match type(panel).__name__:
                case "BarPlot":
                    names, logged = panel.metrics, run.summary
                case "LinePlot":
                    names, logged = (
                        [panel.x, *panel.y],
                        [name for row in run.history for name in row],
                    )
                case "CustomChart":
                    table = run.file_of(panel.query["summaryTable"]["tableKey"])
                    names, logged = panel.chart_fields.values(), table["columns"]
                case "WeavePanelSummaryTable":
                    names, logged = [f"{panel.table_name}.nrows"], run.summary
                case "MediaBrowser":
                    names, logged = [f"{key}.filenames" for key in panel.media_keys], run.summary
                case other:
                    pytest.fail(f"no check for a {other}")
            assert names and set(names) <= set(logged), panel
        assert [key.name in run.config for key in view.runset_settings.groupby] == [True]
        pinned = [name.partition("summary:")[2] for name in view.runset_settings.pinned_columns]
        assert set(filter(None, pinned)) <= set(run.summary)


def test_a_dry_run_lists_the_sections():
    pytest.importorskip("wandb_workspaces")
    assert "Training: 5 panels" in command("dashboard", "--entity", "entity", "--dry-run")


def test_the_sweep_file_names_real_settings_and_a_logged_metric(runs):
    sweep = yaml.safe_load((CONFIG_ROOT / "wandb_sweep.yaml").read_text())
    assert sweep["metric"]["name"] in runs[0].summary
    overrides = [word for word in sweep["command"] if "=" in word]
    overrides += [f"{name}=1" for name in sweep["parameters"]]
    with initialize_config_dir(str(CONFIG_ROOT), version_base="1.3"):
        assert compose("config", overrides).logger.mode == "online"
