"""How well frames follow from one another: what tells video from stills, or from a slower rate.

A model has learned what members mean only at the continuity that it was fitted on. Frames with
less keep the detector's rows.
"""

import numpy as np

from lightning_ctx.core.detections import Array, Detections
from lightning_ctx.core.members import OFFSETS, PRESENT
from lightning_ctx.linking.frames import PREVIOUS_SLOT, Video, is_added, link_frames, time_keys

WINDOW = 150  # frames to each side: over fewer, fast scenes look like a slower frame rate
LEAST_SHARE = 0.8  # of the fitted frames' median continuity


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
    assert images.frames is not None
    keys = time_keys(images.groups, images.frames)
    order = np.argsort(keys)
    running = np.vstack([[0, 0], agreement_sums(linked)[order].cumsum(axis=0)])
    first = np.searchsorted(keys[order], keys - WINDOW)
    last = np.searchsorted(keys[order], keys + (0 if video.live else WINDOW), side="right")
    return continuity_of(running[last] - running[first])


def video_for(frames: Detections, live: bool) -> Video:
    """The settings of a model that is fitted on these frames."""
    linked = link_frames(frames, Video(live))
    found = continuity(linked, Video(live))[agreement_sums(linked)[:, 0] > 0]
    return Video(live, LEAST_SHARE * float(np.median(found)) if len(found) else 1.0)
