"""What a run's folder holds: written by `run`, read by `compare`."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import msgspec

Figures = dict[str, float | None]

CONFIG_FILE, HISTORY_FILE, REPORT_FILE = "config.yaml", "history.csv", "report.html"
METRICS_FILE = "metrics.json"  # written last, so it marks a finished run


@dataclass(frozen=True)
class Scoring:
    """One way in which a run scores its images, and what it is called in each place."""

    key: str  # in metrics.json
    title: str  # in tables
    suffix: str  # of logged names, as in val_detector/AP


BASELINE = Scoring("baseline", "detector", "_detector")  # of several sources, the best
RESCORED = Scoring("rescored", "rescored", "")
REFINED = Scoring("refined", "with boxes", "_refined")
INPUT_MAPS = Scoring("input_maps", "input maps", "_input_maps")
WBF = Scoring("wbf", "WBF, tuned", "_wbf")
AVERAGE = Scoring("average", "plain average", "_average")  # of linked sources, before the network
FILLED = Scoring("filled", "gaps filled", "_filled")  # with boxes too
SCORINGS = (BASELINE, WBF, AVERAGE, RESCORED, REFINED, FILLED, INPUT_MAPS)


class RunMetrics(msgspec.Struct, kw_only=True, omit_defaults=True):
    """metrics.json. The test figures of each scoring stand under its key."""

    experiment: str = ""
    variant: str
    seed: int
    simulated: bool
    upper_bound: bool  # the network read the true labels
    train_data: str = ""  # a digest of the content of the training and validation images
    test_data: str  # the same for the test images
    data_name: str = ""  # the data in words, such as its files' names
    test_images: int | None = None
    chosen_epoch: int | None = None
    baseline: Figures
    rescored: Figures
    refined: Figures | None = None
    input_maps: Figures | None = None
    wbf: Figures | None = None
    average: Figures | None = None
    filled: Figures | None = None

    def figures(self) -> dict[Scoring, Figures]:
        found = {scoring: getattr(self, scoring.key) for scoring in SCORINGS}
        return {scoring: figures for scoring, figures in found.items() if figures is not None}


# Settings that Lightning's users know by another name. A resolved config has both, always equal.
SECOND_NAMES = {
    "recipe.epochs": "trainer.max_epochs",
    "recipe.learning_rate": "optimizer.lr",
    "recipe.weight_decay": "optimizer.weight_decay",
    "recipe.schedule": "scheduler.name",
}
# Settings that say where or how a run took place, and decide none of its figures. Files count by
# their content, so their paths are among these.
INCIDENTAL = frozenset(
    (
        *("out", "checkpoint", "ckpt_path", "checkpoint_every", "logger", "report", "guard"),
        *("trainer.accelerator", "trainer.devices", "trainer.num_nodes", "trainer.strategy"),
        *("trainer.profiler", "trainer.detect_anomaly", "trainer.log_every_n_steps"),
        *("data.annotations", "data.detections", "data.test_annotations", "data.test_detections"),
        *("data.images", "data.classes", "data.cache", "data.cache_gigabytes"),
        *SECOND_NAMES.values(),
    )
)


def decisive_settings(config: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each setting that is not incidental, by its dotted name."""
    for key, value in config.items():
        name = f"{prefix}{key}"
        if name in INCIDENTAL:
            continue
        if isinstance(value, Mapping):
            yield from decisive_settings(value, f"{name}.")
        else:
            yield name, value
