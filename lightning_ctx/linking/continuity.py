"""How well frames follow from one another: what tells video from stills, or from a slower rate.

A model has learned what members mean only at the continuity that it was fitted on. Frames with
less keep the detector's rows.
"""

import numpy as np

from lightning_ctx.core.detections import Array, Detections
from lightning_ctx.core.members import OFFSETS, PRESENT
from lightning_ctx.linking.frames import PREVIOUS_SLOT, Video, frames_after, is_added, link_frames

WINDOW = 8  # frames to each side
# The least continuity is a little under that of nearly all fitted frames.
RARE_SHARE, MARGIN = 0.01, 0.9


def agreement_sums(linked: Detections) -> Array:
    """(I, 2) for each frame: its rows' agreement with the frame before, and the most that could be.

    A row agrees by about the IoU with its track's last box. Sure rows count most.
    """
    assert linked.members is not None
    previous, weights = linked.members[:, PREVIOUS_SLOT], linked.scores**2 * ~is_added(linked)
    agreement = previous[:, PRESENT] * np.exp(-np.abs(previous[:, OFFSETS]).sum(axis=1))
    columns = weights * agreement, weights
    return np.column_stack([np.bincount(linked.image, c, len(linked.images)) for c in columns])


def continuity_of(window_sums: Array) -> Array:
    """From 0 to 1, from `agreement_sums` added up over a window: (..., 2) gives (...)."""
    return window_sums[..., 0] / np.maximum(window_sums[..., 1], np.finfo(float).tiny)


def continuity(linked: Detections, video: Video) -> Array:
    """(I,) over the frames before each one and, unless live, those after it."""
    images = linked.images
    steps = np.arange(-WINDOW, 1 if video.live else WINDOW + 1)
    window = frames_after(images, np.arange(len(images))[:, None], steps)  # -1 picks the zeros
    return continuity_of(np.vstack([agreement_sums(linked), [0, 0]])[window].sum(axis=1))


def video_for(frames: Detections, live: bool) -> Video:
    """The settings of a model that is fitted on these frames."""
    linked = link_frames(frames, Video(live))
    found = continuity(linked, Video(live))[agreement_sums(linked)[:, 0] > 0]
    return Video(live, MARGIN * float(np.quantile(found, RARE_SHARE)) if len(found) else 1.0)
