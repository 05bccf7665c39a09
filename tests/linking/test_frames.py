"""Linking frames: tracks, members, added rows and continuity."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lightning_ctx.core.detections import Detections, Images
from lightning_ctx.core.geometry import iou, to_corners
from lightning_ctx.core.members import OFFSETS, PRESENT
from lightning_ctx.linking import tracker
from lightning_ctx.linking.continuity import continuity
from lightning_ctx.linking.frames import EXTENSION, Video, is_added, link_frames
from lightning_ctx.linking.tracker import LONGEST_GAP, find_tracks
from tests.linking.rows import CLASSES, random_rows

seeds = st.integers(0, 2**32 - 1)
RECORDED, LIVE = Video(live=False), Video(live=True)


def random_videos(random, tied=False):
    """Two videos of 15 frames, some of them dropped, with their images in any order."""
    rows, places = random_rows(random, 70, images=30, tied=tied), random.permutation(50)[:30]
    return replace(rows, images=replace(rows.images, groups=places % 2, frames=places // 2))


def moving_box(seen, length=40, speed=3.0):
    """One object at a steady speed, detected in the frames that are `seen`."""
    frames, seen = np.arange(length), np.array(seen)
    images = replace(Images.numbered(np.full((length, 2), 500)), groups=0 * frames, frames=frames)
    boxes = np.array([[speed * frame, 0, 20, 20] for frame in seen])
    return Detections(images, CLASSES, seen, 0 * seen, boxes, np.full(len(seen), 0.8))


def slow_tracks(rows):
    """Lists of rows."""
    frame, video = rows.images.frames[rows.image], rows.images.groups[rows.image]
    tracks, velocities = [], {}
    for now in np.unique(frame):
        offers = []
        for row in np.flatnonzero(frame == now):
            for number, (*_, last) in enumerate(tracks):
                elapsed = now - frame[last]
                guess = rows.boxes[last] + velocities.get(number, 0) * elapsed
                overlap = max(iou(rows.boxes[row], box) for box in (rows.boxes[last], guess))
                alike = (video[row], rows.label[row]) == (video[last], rows.label[last])
                if alike and elapsed <= LONGEST_GAP + 1 and overlap >= tracker.LEAST_IOU:
                    sureness = rows.scores[row] * rows.scores[last] * tracker.FADING**elapsed
                    offers.append((overlap * np.sqrt(sureness), row, number))
        joined = {}
        for _, row, number in sorted(offers, reverse=True):
            if row not in joined and number not in joined.values():
                joined[row], last = number, tracks[number][-1]
                measured = (rows.boxes[row] - rows.boxes[last]) / (now - frame[last])
                earlier = velocities.get(number, measured)
                velocities[number] = tracker.INERTIA * earlier + (1 - tracker.INERTIA) * measured
                tracks[number].append(row)
        tracks += [[row] for row in np.flatnonzero(frame == now) if row not in joined]
    return tracks


@given(seed=seeds)
def test_tracks_and_members_equal_the_slow_loop(seed):
    rows = random_videos(np.random.default_rng(seed))
    ids, tracks, linked = find_tracks(rows), slow_tracks(rows), link_frames(rows, RECORDED)
    assert {frozenset(np.flatnonzero(ids == each)) for each in ids} == set(map(frozenset, tracks))
    frame, corners = rows.images.frames[rows.image], to_corners(rows.boxes)
    for track in tracks:
        by_frame = {frame[row]: row for row in track}
        for row in track:
            members = [by_frame.get(frame[row] + step) for step in RECORDED.steps]
            assert linked.members[row, :, PRESENT].tolist() == [m is not None for m in members]
            found = linked.members[row, linked.members[row, :, PRESENT] > 0, OFFSETS]
            offsets = corners[[member for member in members if member is not None]] - corners[row]
            np.testing.assert_allclose(found * np.tile(rows.boxes[row, 2:], 2), offsets, atol=1e-4)


@given(seed=seeds)
def test_the_order_of_rows_changes_nothing(seed):
    random = np.random.default_rng(seed)
    rows = random_videos(random, tied=True)

    def content(given):
        linked = link_frames(given, RECORDED)
        columns = linked.image, linked.label, linked.boxes, linked.members.reshape(len(linked), -1)
        return sorted(np.column_stack(columns).tolist())

    assert content(rows) == content(rows.take(random.permutation(len(rows))))


@given(seed=seeds, last=st.integers(0, 24))
def test_when_live_no_later_frame_changes_an_earlier_one(seed, last):
    rows = random_videos(np.random.default_rng(seed))
    early = rows.images.frames <= last
    whole, start = link_frames(rows, LIVE), link_frames(rows.take(early[rows.image]), LIVE)
    assert np.array_equal(whole.members[early[rows.image]], start.members)
    assert continuity(whole, LIVE)[early] == pytest.approx(continuity(start, LIVE)[early])


def test_added_rows_lie_on_the_objects_path():
    seen = [5, 6, 7, *range(8 + LONGEST_GAP, 12 + LONGEST_GAP)]
    linked = link_frames(moving_box(seen), RECORDED)
    assert is_added(linked).tolist() == [row >= len(seen) for row in range(len(linked))]
    assert sorted(linked.image) == list(range(seen[0] - EXTENSION, seen[-1] + EXTENSION + 1))
    assert linked.boxes == pytest.approx(moving_box(linked.image).boxes)
    assert linked.scores[len(seen) :].max() < 0.8
    assert len(link_frames(moving_box(seen), LIVE)) == len(seen)


def test_no_row_is_added_over_a_long_gap_or_outside_the_video():
    linked = link_frames(moving_box([0, LONGEST_GAP + 2], speed=0), RECORDED)
    assert not is_added(linked).any()
    assert sorted(link_frames(moving_box([0, 1, 3], length=4), RECORDED).image) == [0, 1, 2, 3]
    assert not len(link_frames(moving_box([0]).take(slice(0)), RECORDED))


def test_continuity_falls_with_speed_and_with_disorder():
    def middle(rows):
        return continuity(link_frames(rows, RECORDED), RECORDED)[20]

    still, slow, fast = (moving_box(range(40), speed=speed) for speed in (0, 1, 6))
    shuffled = replace(fast, image=np.random.default_rng(0).permutation(40))
    assert middle(still) == pytest.approx(39 / 40)  # the first frame follows from none
    assert middle(still) > middle(slow) > 0.85 > middle(fast) > 0.5 > middle(shuffled)
