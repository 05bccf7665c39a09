"""Where a run's data comes from and how it is split: the `data` settings."""

from dataclasses import dataclass
from typing import Annotated, Any

from annotated_types import Interval, MinLen

from lightning_ctx.core.bounds import Count, NonNegative, Positive
from lightning_ctx.core.settings import Settings

HeldOutShare = Annotated[float, Interval(gt=0, lt=1)]
Paths = str | Annotated[list[str], MinLen(1)]


@dataclass(frozen=True)
class DataSettings(Settings):
    scenes: Positive | None = None  # how many synthetic scenes to draw
    annotations: str | None = None
    detections: Paths | None = None  # several are fused
    test_annotations: str | None = None  # without test files, test_share of the images is held out
    test_detections: Paths | None = None
    images: str | None = None  # gives image sizes to formats that lack them; a folder also pictures
    classes: Paths | None = None  # a file of class names, or one for each source, where needed
    group: str | None = None  # an image field or a file-name pattern that marks near copies
    detector: dict[str, Any] | None = None  # the simulated detector's settings
    sources: list[dict[str, Any]] | None = None  # to simulate several: what each changes in those
    video: bool = False  # the images are frames, of which only some need labels
    live: bool = False  # read only earlier frames
    only_classes: Annotated[list[str], MinLen(1)] | None = None  # such as [person,car]
    most_images: Positive | None = None  # use a random part of the images
    seed: Count = 0  # of the splits and the scenes, so that every run's seed has the same test set
    val_share: HeldOutShare = 0.15
    test_share: HeldOutShare = 0.2
    most_held_out: Positive = 5000  # images, for validation and for test
    flip: bool = True  # mirror half of the training images; off where left and right matter
    cache: str | None = None  # a folder; by default $LIGHTNING_CTX_CACHE or ~/.cache/lightning-ctx
    cache_gigabytes: NonNegative = 10.0  # past this, the sets unused for longest are removed

    @property
    def simulated(self) -> bool:
        return self.detector is not None


def listed(paths: Paths | None) -> list[str]:
    return [paths] if isinstance(paths, str) else paths or []
