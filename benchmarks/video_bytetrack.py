"""Which rows ByteTrack gives a track: python video_bytetrack.py GIVEN.npz KEPT.npy

It needs only the `trackers` package, so that it can run in an environment of its own.
"""

import sys

import numpy as np
import supervision as sv
from trackers import ByteTrackTracker


def tracked_rows(given, start_threshold, sure_threshold):
    """(N,) bool. Each class of each video has a tracker."""
    kept = np.zeros(len(given["frame"]), bool)
    for video, label in np.unique([given["video"], given["label"]], axis=1).T:
        rows = np.flatnonzero((given["video"] == video) & (given["label"] == label))
        frames = given["frame"][rows]
        tracker = ByteTrackTracker(
            track_activation_threshold=start_threshold, high_conf_det_threshold=sure_threshold
        )
        for frame in range(frames.max() + 1):
            its = rows[frames == frame]
            found = sv.Detections(
                given["corners"][its], confidence=given["scores"][its], data={"row": its}
            )
            if len(tracked := tracker.update(found)):
                kept[tracked.data["row"]] = tracked.tracker_id >= 0
    return kept


if __name__ == "__main__":
    given = dict(np.load(sys.argv[1]))
    np.save(sys.argv[2], [tracked_rows(given, *pair) for pair in given["thresholds"].tolist()])
