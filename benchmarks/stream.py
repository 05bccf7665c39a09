"""A streamed frame against a call on a still, on one thread: python -m benchmarks.stream

Both networks have the default size. Their weights have no bearing on their speed. With
`--frames N`, one stream also takes N frames while its memory is watched; the network is left out
of those, as it keeps nothing between calls.
"""

import argparse
import mmap
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import torch

from benchmarks.measuring import print_markdown
from benchmarks.speed import best_seconds
from lightning_ctx import Rescorer
from lightning_ctx.linking.frames import Video
from lightning_ctx.networks import build_network
from lightning_ctx.rescoring.card import ModelCard, Scale
from lightning_ctx.rescoring.torch_model import TorchModel
from lightning_ctx.synthetic.scenes import CLASSES
from lightning_ctx.training.config import compose_config
from lightning_ctx.training.settings import with_members

SIZE, ROWS, FRAMES, REPEATS, READINGS = (720, 1280), 30, 100, 9, 10
NEW_ROWS = 3  # in each frame, at places of their own: false alarms, each of which starts a track


def untrained(video):
    times = video.steps if video else ()
    settings = with_members(compose_config("relation"), len(times), times)["model"]["network"]
    card = ModelCard.unguarded(settings, CLASSES, class_scores=False)
    scale = Scale(cuts=(0.0,), start=0.0, step=1.0, logits=(((0.0, 1.0),) * len(CLASSES),))
    blend = replace(card.blend, scale=scale)  # as `fit` gives a model
    card = replace(card, blend=blend, moved_blend=blend, video=video)
    return Rescorer(TorchModel(card, build_network(len(CLASSES), **settings)))


def moving_rows():
    random = np.random.default_rng(0)
    corner, extent = random.uniform(100, 500, (ROWS, 2)), random.uniform(40, 120, (ROWS, 2))
    labels, frames = random.choice(CLASSES.ids[:3], ROWS), []
    for _ in range(FRAMES):
        corner = corner + random.normal(0, 2, corner.shape)
        corner[:NEW_ROWS] = random.uniform(0, 600, (NEW_ROWS, 2))
        scores = np.sort(random.uniform(0.05, 1, ROWS))[::-1]
        frames.append(np.column_stack([corner, corner + extent, scores, labels]).astype(np.float32))
    return frames


def speed(frames):
    still, stream = untrained(None), untrained(Video(live=True)).stream(refine_boxes=True)
    seconds = best_seconds(
        lambda: [still(frame, SIZE, refine_boxes=True) for frame in frames],
        lambda: [stream(frame, SIZE) for frame in frames],
        repeats=REPEATS,
    )
    rows = [
        [title, f"{1000 * each / FRAMES:.2f}", f"{each / seconds[0]:.2f}"]
        for title, each in zip(("a call on a still", "a streamed frame"), seconds, strict=True)
    ]
    print_markdown(f"A frame of {ROWS} rows, on one thread", ["", "ms", "times as long"], rows)


def memory(frames, count, empty):
    rescorer = untrained(Video(live=True))
    rescorer.model.rescore_rows = lambda rows, refine_boxes: rows
    feed = cycle([*frames, *[np.empty((0, 6))] * (empty * FRAMES)])
    stream, rows = rescorer.stream(refine_boxes=True), []
    for reading in range(1, READINGS + 1):
        for frame in islice(feed, count // READINGS):
            stream(frame, SIZE)
        resident = int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE / 2**20
        rows.append([f"{reading * (count // READINGS):,}", f"{resident:.2f}"])
    print_markdown("The memory of one stream", ["frames", "resident MB"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=0)
    parser.add_argument("--empty", type=int, default=0, help="empty frames for each one with rows")
    options, frames = parser.parse_args(), moving_rows()
    torch.set_num_threads(1)
    speed(frames)
    if options.frames:
        memory(frames, options.frames, options.empty)


if __name__ == "__main__":
    main()
