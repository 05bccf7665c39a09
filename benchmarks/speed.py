"""`relation` against `recurrent`, on one thread: python -m benchmarks.speed [--live-only]

The peer is given only each image's best 100 rows, which is all that it was designed for; `relation`
rescores every row. `--live-only` leaves out what needs the peer trained on each set.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import numpy as np
import torch

from benchmarks import peers
from benchmarks.accuracy import HEADER, pair, through_commands
from benchmarks.measuring import cli, print_markdown
from benchmarks.sets import SETS, files
from lightning_ctx import Rescorer
from lightning_ctx.core.geometry import to_corners
from lightning_ctx.formats import live_numbers
from lightning_ctx.networks import build_network
from lightning_ctx.rescoring.card import ModelCard
from lightning_ctx.rescoring.torch_model import TorchModel
from lightning_ctx.training.config import compose_config

IMAGES, REPEATS = 800, 3
LIVE_SET, LIVE_CALLS, LIVE_REPEATS = "coco/detr", 40, 9


def predictions(detections, top=None):
    """torchvision's dicts for the first images, and their (height, width)."""
    ranked, ids = detections.take(detections.ranking()), np.array(live_numbers(detections.classes))
    columns = {
        "boxes": to_corners(ranked.boxes).astype(np.float32),
        "scores": ranked.scores.astype(np.float32),
        "labels": ids[ranked.label],
    }
    counts = ranked.counts().tolist()
    parts = {key: torch.from_numpy(column).split(counts) for key, column in columns.items()}
    images = [{key: parts[key][image][:top] for key in parts} for image in range(len(counts))]
    return images[:IMAGES], detections.images.sizes[:IMAGES, ::-1].tolist()


def best_seconds(*jobs, repeats=REPEATS):
    """Each job's least CPU time. They take turns, so they share any load on the machine."""
    seconds = np.empty((repeats, len(jobs)))
    for turn, job in np.ndindex(seconds.shape):
        start = time.process_time()
        jobs[job]()
        seconds[turn, job] = time.process_time() - start
    return seconds.min(axis=0)


def race(name):
    """Seconds for (ours, the peer): an image in one large call, and training."""
    trained = [through_commands(name, 0), peers.trained_recurrent(name, 0)]
    ours, peer = (Rescorer.load(record["model"]) for record in trained)
    detections = pair(name, "test")[1]
    every_row, best_rows = predictions(detections), predictions(detections, top=100)
    many = best_seconds(lambda: ours(*every_row), lambda: peer(*best_rows)) / len(every_row[0])
    return many, [record["cpu_seconds"] for record in trained]


def whole_sets():
    many, training = np.array([race(name) for name in SETS]).transpose(1, 2, 0)
    rows = []
    for title, seconds, shown in (
        ("images a second", many, 1 / many),
        ("CPU seconds to fit", training, training),
    ):
        rows += [
            [f"{title}: `relation`", *(f"{value:,.0f}" for value in shown[0])],
            ["`recurrent`", *(f"{value:,.0f}" for value in shown[1])],
            ["**times as fast**", *(f"**{ratio:.1f}**" for ratio in seconds[1] / seconds[0])],
        ]
    print_markdown("Speed on one thread", HEADER[:-1], rows)


def untrained_peer(classes):
    """Its weights have no bearing on its speed."""
    settings = compose_config("recurrent")["model"]["network"]
    card = ModelCard.unguarded(settings, classes, class_scores=False)
    return Rescorer(TorchModel(card, build_network(len(classes), **settings)))


def live_calls(models):
    """A call for each of some images that have 100 rows, as a camera's loop makes them."""
    rescorers = {title: Rescorer.load(path) for title, path in models.items()}
    detections = pair(LIVE_SET, "test")[1]
    rescorers["`recurrent`"] = untrained_peer(detections.classes)
    frames = zip(*predictions(detections, top=100), strict=True)
    frames = [(image, size) for image, size in frames if len(image["scores"]) == 100][:LIVE_CALLS]

    def calls(rescorer):
        return lambda: [rescorer(*frame) for frame in frames]

    seconds = best_seconds(*map(calls, rescorers.values()), repeats=LIVE_REPEATS) / len(frames)
    rows = [
        [title, f"{1000 * each:.2f}", f"{seconds[-1] / each:.1f}"]
        for title, each in zip(rescorers, seconds, strict=True)
    ]
    print_markdown("One image of 100 rows, on one thread", ["", "ms", "times as fast"], rows)


def start_up(models, folder):
    """`rescore` on a file of one row."""
    annotations = files(LIVE_SET, "test")[0]
    found = pair(LIVE_SET, "test")[1]
    row = {
        "image_id": found.images.ids[found.image[0]].item(),
        "category_id": found.classes.ids[found.label[0]],
        "bbox": found.boxes[0].tolist(),
        "score": found.scores[0].item(),
    }
    (folder / "row.json").write_text(json.dumps([row]))
    arguments = [folder / "row.json", "--images", annotations, "--out", folder / "rescored.json"]
    rows = []
    for title, model in models.items():
        runs = [cli("rescore", model, *arguments) for _ in range(REPEATS)]
        best = min(runs, key=lambda run: run.cpu_seconds)
        rows.append([title, f"{best.cpu_seconds:.2f}", f"{best.megabytes:.0f}"])
    print_markdown("`rescore` on one row", ["", "CPU seconds", "MB"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--live-only", action="store_true")
    live_only = parser.parse_args().live_only
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as scratch:
        saved, exported = through_commands(LIVE_SET, 0)["model"], Path(scratch) / "model.onnx"
        cli("export", saved, "--out", exported)
        models = {"`relation`, ONNX file": exported, "`relation`, folder": saved}
        live_calls(models)
        start_up(models, Path(scratch))
    if not live_only:
        whole_sets()


if __name__ == "__main__":
    main()
