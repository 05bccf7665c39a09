"""What the user may ask of `fit`. Checked before the files are read or Lightning is imported."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from lightning_ctx.core.errors import InputError
from lightning_ctx.metrics.thresholds import USUAL_THRESHOLD

# What `--set` may change: whole sections, and single keys.
OBEYED = (
    *("experiment", "model", "recipe", "optimizer", "scheduler", "trainer", "callbacks", "guard"),
    *("seed", "data.flip", "data.group", "data.most_images", "report.resamples"),
)
OWN_OPTIONS = ("annotations", "detections", "images", "classes", "out", "threshold")


@dataclass(frozen=True)
class Target:
    """What the thresholds for each class aim at, over the rows of all classes together."""

    figure: str = "F1"  # or "recall" or "precision"
    value: float | None = None  # the least that is wanted; None for the best F1

    @classmethod
    def parse(cls, text: str) -> Self:
        if text.lower() == "f1":
            return cls()
        figure, _, value = text.lower().partition("=")
        is_share = value.replace(".", "", 1).isdecimal() and 0 < float(value) <= 1
        if figure not in ("recall", "precision") or not is_share:
            raise InputError(
                f"--target {text}: give f1, recall=R or precision=P, with R or P above 0 and at "
                "most 1"
            )
        return cls(figure, float(value))


@dataclass(frozen=True)
class Goals:
    """What the user wants of the scores."""

    threshold: float = USUAL_THRESHOLD  # where they cut the detector's scores
    target: Target = Target()
    calibrated: bool = False  # else the scores stay on the detector's scale

    def __post_init__(self) -> None:
        if not 0 <= self.threshold < 1:
            raise InputError(f"--threshold {self.threshold}: give a score from 0 to under 1")


def refuse_unused_settings(overrides: Iterable[str]) -> None:
    """An experiment has settings that `fit` has no use for, and would pass over in silence."""
    for override in overrides:
        key = override.partition("=")[0].lstrip("+~")
        if any(key == known or key.startswith(f"{known}.") for known in OBEYED):
            continue
        option = key.removeprefix("data.")
        advice = f"give --{option}" if option in OWN_OPTIONS else f"it takes {', '.join(OBEYED)}"
        raise InputError(f"--set {override}: `fit` does not use {key}; {advice}")
