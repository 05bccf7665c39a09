"""`fit` on video: frames without labels give context, and few videos are cut into stretches."""

from dataclasses import dataclass, replace

import numpy as np

from lightning_ctx.core.detections import Annotations, Array, Detections, Images
from lightning_ctx.fit.inputs import Inputs
from lightning_ctx.linking.continuity import video_for
from lightning_ctx.linking.frames import REACH, Video, link_frames
from lightning_ctx.metrics.bootstrap import FEWEST_GROUPS, count_groups

STRETCHES = 18  # that few videos are cut into: enough for folds, intervals and a full weight
SHORTEST_STRETCH = 3 * max(REACH)  # frames
STRETCH_GAP = max(REACH)  # frames left out between stretches, so that none is a member of the next


@dataclass(frozen=True)
class VideoInputs(Inputs):
    all_frames: Detections
    labelled: Array  # the place of each of the annotations' images among all frames
    video: Video
    stretched: bool  # the annotations' groups are stretches of videos

    def rows(self, cut: float) -> Detections:
        linked = link_frames(self.all_frames.take(self.all_frames.reaching(cut)), self.video)
        return replace(linked.on_images(self.labelled), images=self.annotations.images)


def video_inputs(annotations: Annotations, all_frames: Detections, live: bool) -> VideoInputs:
    """The annotations are on the labelled frames, whose ids are among those of `all_frames`."""
    labelled = np.searchsorted(all_frames.images.ids, annotations.images.ids)
    images = all_frames.images.take(labelled)
    annotations, stretched = (
        replace(annotations, images=images),
        count_groups(images) < FEWEST_GROUPS,
    )
    if stretched:
        groups = _stretches(images)
        kept = np.flatnonzero(groups >= 0)
        annotations = replace(annotations, images=replace(images, groups=groups)).on_images(kept)
        labelled = labelled[kept]
    detector = replace(all_frames.on_images(labelled), images=annotations.images)
    video = video_for(all_frames, live)
    return VideoInputs(annotations, detector, all_frames, labelled, video, stretched)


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
