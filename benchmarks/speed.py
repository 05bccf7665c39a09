"""`relation` against `recurrent`, on one thread: python -m benchmarks.speed

The peer is given only each image's best 100 rows, which is all that it was designed for; `relation`
rescores every row.
"""

import time

import numpy as np
import torch

from benchmarks import peers
from benchmarks.accuracy import HEADER, pair, through_commands
from benchmarks.measuring import print_markdown
from benchmarks.sets import SETS
from lightning_ctx import Rescorer
from lightning_ctx.core.geometry import to_corners

IMAGES, SINGLE_CALLS, REPEATS = 800, 40, 3


def predictions(detections, top=None):
    """torchvision's dicts for the first images, and their (height, width)."""
    ranked, ids = detections.take(detections.ranking()), np.array(detections.classes.ids)
    columns = {
        "boxes": to_corners(ranked.boxes).astype(np.float32),
        "scores": ranked.scores.astype(np.float32),
        "labels": ids[ranked.label],
    }
    counts = ranked.counts().tolist()
    parts = {key: torch.from_numpy(column).split(counts) for key, column in columns.items()}
    images = [{key: parts[key][image][:top] for key in parts} for image in range(len(counts))]
    return images[:IMAGES], detections.images.sizes[:IMAGES, ::-1].tolist()


def best_seconds(*jobs):
    """Each job's best time. They take turns, so they share any load on the machine."""
    seconds = np.empty((REPEATS, len(jobs)))
    for turn, job in np.ndindex(seconds.shape):
        start = time.perf_counter()
        jobs[job]()
        seconds[turn, job] = time.perf_counter() - start
    return seconds.min(axis=0)


def race(name):
    """Seconds for (ours, the peer): an image in one large call, an image a call, and training."""
    trained = [through_commands(name, 0), peers.trained_recurrent(name, 0)]
    ours, peer = (Rescorer.load(record["model"]) for record in trained)
    detections = pair(name, "test")[1]
    every_row, best_rows = predictions(detections), predictions(detections, top=100)
    many = best_seconds(lambda: ours(*every_row), lambda: peer(*best_rows)) / len(every_row[0])

    # Sparse sets have no image with 100 detections, so one is pooled from several.
    pooled = {
        key: torch.cat([image[key] for image in every_row[0]])[:100] for key in every_row[0][0]
    }

    def calls(rescorer):
        return lambda: [rescorer(pooled, every_row[1][0]) for _ in range(SINGLE_CALLS)]

    single = best_seconds(calls(ours), calls(peer)) / SINGLE_CALLS
    return many, single, [record["cpu_seconds"] for record in trained]


def main():
    torch.set_num_threads(1)
    many, single, training = np.array([race(name) for name in SETS]).transpose(1, 2, 0)
    rows = []
    for title, seconds, shown, form in (
        ("images a second", many, 1 / many, ",.0f"),
        ("ms for one image of 100", single, 1000 * single, ".2f"),
        ("CPU seconds to fit", training, training, ".0f"),
    ):
        rows += [
            [f"{title}: `relation`", *(f"{value:{form}}" for value in shown[0])],
            ["`recurrent`", *(f"{value:{form}}" for value in shown[1])],
            ["**times as fast**", *(f"**{ratio:.1f}**" for ratio in seconds[1] / seconds[0])],
        ]
    print_markdown("Speed on one thread", HEADER[:-1], rows)


if __name__ == "__main__":
    main()
