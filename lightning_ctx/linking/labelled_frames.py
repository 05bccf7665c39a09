"""The frames that are learned from: those with labels, in stretches where the videos are few."""

from dataclasses import replace

import numpy as np

from lightning_ctx.core.detections import Annotations, Array, Images
from lightning_ctx.linking.frames import REACH
from lightning_ctx.metrics.bootstrap import FEWEST_GROUPS, count_groups

STRETCHES = 18  # that few videos are cut into: enough for folds, intervals and a full weight
SHORTEST_STRETCH = 3 * max(REACH)  # frames
STRETCH_GAP = max(REACH)  # frames left out between stretches, so that none is a member of the next


def labelled_frames(annotations: Annotations, frames: Images) -> tuple[Annotations, Array, bool]:
    """The annotations, each of their images' place in `frames`, and if groups are now stretches."""
    labelled = np.searchsorted(frames.ids, annotations.images.ids)
    images = frames.take(labelled)
    if count_groups(images) >= FEWEST_GROUPS:
        return replace(annotations, images=images), labelled, False
    groups = _stretches(images)
    kept = np.flatnonzero(groups >= 0)
    stretches = replace(annotations, images=replace(images, groups=groups))
    return stretches.on_images(kept), labelled[kept], True


def _stretches(images: Images) -> Array:
    """(I,) each frame's stretch, or -1 in the gap at the start of all but a video's first."""
    assert images.frames is not None
    _, video = np.unique(images.groups, return_inverse=True)
    lengths = np.zeros(video.max() + 1, np.int64)
    np.maximum.at(lengths, video, images.frames + 1)
    wanted = max(lengths.sum() / STRETCHES, SHORTEST_STRETCH)
    parts = np.maximum(np.round(lengths / wanted), 1).astype(np.int64)
    part, within = np.divmod(images.frames, np.ceil(lengths / parts).astype(np.int64)[video])
    first_part = np.cumsum(parts) - parts
    return np.where((part > 0) & (within < STRETCH_GAP), -1, first_part[video] + part)
