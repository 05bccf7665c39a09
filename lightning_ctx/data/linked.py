"""Sets whose rows are linked across sources or frames. Only training images decide how."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lightning_ctx.core.data_settings import DataSettings
from lightning_ctx.core.detections import Annotations, Array, Detections
from lightning_ctx.core.errors import InputError
from lightning_ctx.core.run_files import BASELINE, WBF
from lightning_ctx.data.labelled import Linking
from lightning_ctx.data.splits import random_part, split_images
from lightning_ctx.linking.continuity import video_for
from lightning_ctx.linking.frames import link_frames
from lightning_ctx.linking.labelled_frames import labelled_frames
from lightning_ctx.linking.sources import link_sources
from lightning_ctx.linking.tuning import best_average
from lightning_ctx.linking.wbf import best_wbf

MOST_TUNING_IMAGES = 2_000


class Linked(NamedTuple):
    annotations: Annotations
    rows: Detections
    linking: Linking
    rivals: dict[str, Detections]  # see `LabelledSet`


def link_several(
    annotations: Annotations,
    sources: Sequence[Detections],
    names: Sequence[str],
    settings: DataSettings,
    linking: Linking | None,
) -> Linked:
    """`linking` is the training set's, when these are test files."""
    sources = [replace(rows, class_scores=None) for rows in sources]
    if linking is None:
        chosen = random_part(_training(annotations, settings), MOST_TUNING_IMAGES, seed=0)
        objects, parts = annotations.on_images(chosen), [s.on_images(chosen) for s in sources]
        if objects.crowd.all() or not all(map(len, parts)):
            raise InputError("the training images need objects, and detections of every source")
        linking = Linking(best_average(objects, parts, names), best_wbf(objects, parts))
    assert linking.fusion and linking.wbf
    rivals = {BASELINE.key: sources[linking.fusion.best], WBF.key: linking.wbf.fuse(sources)}
    return Linked(annotations, link_sources(sources, linking.fusion), linking, rivals)


def link_video(
    annotations: Annotations, frames: Detections, settings: DataSettings, linking: Linking | None
) -> Linked:
    """The set keeps only the labelled frames. The others have given their rows as members."""
    if linking is None:
        annotations, labelled, stretched = labelled_frames(annotations, frames.images)
        videos = frames.images.groups
        trained_on = np.isin(videos, videos[labelled[_training(annotations, settings)]])
        video = video_for(frames.on_images(np.flatnonzero(trained_on)), settings.live)
        linking = Linking(video=video, stretched=stretched and settings.test_annotations is None)
    else:
        labelled = np.searchsorted(frames.images.ids, annotations.images.ids)
    assert linking.video
    rows = link_frames(frames, linking.video).on_images(labelled)
    return Linked(annotations, replace(rows, images=annotations.images), linking, {})


def _training(annotations: Annotations, settings: DataSettings) -> Array:
    return split_images(annotations.images.groups, settings).train
