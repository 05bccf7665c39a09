"""Training at the thesis's scale. Linux only.

python -m benchmarks.scale size      time and memory on all of COCO's layouts, and on a tenth
python -m benchmarks.scale cache     only the cache's part of that, on all the images
python -m benchmarks.scale kills     ten SIGKILLs at random moments of one run
python -m benchmarks.scale speedup   one process against two; needs two idle cores
"""

import json
import os
import random
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import dataclass
from pathlib import Path

from benchmarks.measuring import measure, print_markdown
from benchmarks.sets import data_file

ALL_IMAGES = 117_266
OPEN_DATA = """
import json, sys, time
from lightning_ctx.data.datamodule import DetectionData
from lightning_ctx.core.data_settings import DataSettings
from lightning_ctx.core.settings import validated
from lightning_ctx.training.config import compose_config

settings = DataSettings(**compose_config("gated_mlp", sys.argv[1:])["data"])
wall, cpu = time.perf_counter(), time.process_time()
data = DetectionData.from_settings(settings)
wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
print(json.dumps([wall, cpu, len(data.train.source.ranked.detections), len(data.train.images)]))
"""


@dataclass(frozen=True)
class Moment:
    wall: float
    cpu: float

    def __sub__(self, earlier):
        return Moment(self.wall - earlier.wall, self.cpu - earlier.cpu)

    def __str__(self):
        digits = 2 if self.cpu < 2 else 0
        return f"{self.cpu:.{digits}f} ({self.wall:.{digits}f})"


class Watched:
    """`run.py experiment=gated_mlp`, with the moment of each line that it prints."""

    def __init__(self, *overrides, threads=1):
        command = [sys.executable, "-m", "lightning_ctx", "run", "experiment=gated_mlp", *overrides]
        self.process = subprocess.Popen(
            [*command, "trainer.accelerator=cpu"],
            env=os.environ | {"OMP_NUM_THREADS": str(threads), "RAYON_NUM_THREADS": str(threads)},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
        )
        self.start, self.lines, self.peak_megabytes = time.perf_counter(), [], 0.0
        self.reader = threading.Thread(target=self._read, daemon=True)
        self.reader.start()

    def _read(self):
        for line in self.process.stderr:
            self.lines.append((line, self.now()))

    def _about(self, name):
        return Path(f"/proc/{self.process.pid}/{name}").read_text()

    def now(self):
        user, system = self._about("stat").rpartition(")")[2].split()[11:13]
        cpu = (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")
        return Moment(time.perf_counter() - self.start, cpu)

    def wait_until(self, reached):
        """Meanwhile, sample the resident memory that no file backs."""
        while not (answer := reached()):
            _, running, rest = self._about("status").partition("RssAnon:")
            if not running:
                self.reader.join()
                return reached() or sys.exit("".join(line for line, _ in self.lines))
            self.peak_megabytes = max(self.peak_megabytes, int(rest.split()[0]) / 1024)
            time.sleep(0.01)
        return answer

    def printed(self, start):
        return self.wait_until(
            lambda: next((m for t, m in self.lines if t.startswith(start)), None)
        )

    def finish(self):
        end = self.printed("Report:")
        self.reader.join()
        if self.process.wait():
            sys.exit("".join(line for line, _ in self.lines))
        return end

    def kill(self):
        self.process.kill()
        self.reader.join()
        self.process.wait()


def layouts(images, folder):
    annotations = data_file("coco/train2017-layouts.json.gz")
    data = [f"data.annotations={annotations}", f"data.most_images={images}"]
    return ["data=simulated", *data, f"data.cache={folder}/cache"]


def caching(images, folder):
    data = layouts(images, folder)
    building, reopening = (measure(["-c", OPEN_DATA, *data]) for _ in range(2))
    *built, rows, trained_on = json.loads(building.output)
    cache_bytes = sum(file.stat().st_size for file in folder.glob("cache/*/set/*"))
    return {
        "detections": f"{rows:,}",
        "images trained on": f"{trained_on:,}",
        "cache on disk, MB": f"{cache_bytes / 2**20:,.0f}",
        "building the cache, s": Moment(*built),
        "building the cache, peak MB": f"{building.megabytes:,.0f}",
        "reopening the cache, s": Moment(*json.loads(reopening.output)[:2]),
    }


def training(images, folder):
    run = Watched(*layouts(images, folder), "recipe.epochs=1", f"out={folder}/run")
    whole, metrics = run.finish(), json.loads((folder / "run/metrics.json").read_text())
    return {
        "one epoch with its validation, s": run.printed("epoch") - run.printed("Training"),
        "the whole one-epoch run, s": whole,
        "the whole one-epoch run, peak MB": f"{run.peak_megabytes:,.0f}",
        "test AP, detector and rescored": ", ".join(
            f"{100 * metrics[side]['AP']:.2f}" for side in ("baseline", "rescored")
        ),
    }


def size(folder):
    sizes = (round(ALL_IMAGES / 10), ALL_IMAGES)
    columns = [caching(n, folder / str(n)) | training(n, folder / str(n)) for n in sizes]
    print_markdown(
        "gated_mlp on one thread, simulated detections. Times are CPU seconds (wall-clock).",
        ["images", *(f"{images:,}" for images in sizes)],
        [[name, *(column[name] for column in columns)] for name in columns[0]],
    )


def cache(folder):
    title = "The cache alone. Times are CPU seconds (wall-clock)."
    print_markdown(title, ["images", f"{ALL_IMAGES:,}"], caching(ALL_IMAGES, folder).items())


def kills(folder):
    """Three kills while the cache is built, then seven spread over the rest of the run.

    The clock is the process's CPU time, so that other load does not move the moments.
    """
    import torch

    def start(name):
        settings = ["data.scenes=20000", "recipe.epochs=2", "recipe.images_per_step=64"]
        settings += ["recipe.dropout=0.1", "checkpoint_every=10", "data.most_held_out=1000"]
        return Watched(*settings, f"out={folder}/{name}", f"data.cache={folder}/{name}-cache")

    unbroken = start("unbroken")
    end, begun = unbroken.finish(), unbroken.printed("Run folder")
    building = (begun - unbroken.printed("Caching")).cpu
    draw, rows = random.Random(0), []
    moments = sorted(draw.uniform(0, (end - begun).cpu) for _ in range(7))
    plan = [("Caching", draw.uniform(0, building / 2)) for _ in range(3)]
    plan += [("Run folder", b - a) for a, b in zip([0, *moments], moments, strict=False)]
    checkpoint = folder / "killed/checkpoints/last.ckpt"
    for number, (line, delay) in enumerate(plan, 1):
        run = start("killed")
        due = run.printed(line).cpu + delay
        run.wait_until(lambda run=run, due=due: run.now().cpu >= due)
        run.kill()
        step = (
            torch.load(checkpoint, weights_only=True)["global_step"] if checkpoint.exists() else 0
        )
        rows.append([number, f"{due:.2f}", " ".join(run.lines[-1][0].split()[:2]), step])
    start("killed").finish()
    print_markdown("SIGKILLs", ["kill", "CPU second", "its last line began", "saved step"], rows)

    names = ("metrics.json", "history.csv", "model/weights.safetensors")
    same = [
        (folder / "killed" / name).read_bytes() == (folder / "unbroken" / name).read_bytes()
        for name in names
    ]
    header = ["file", "byte for byte the unbroken run's"]
    print_markdown("After the last resume", header, zip(names, same, strict=True))
    if not all(same):
        sys.exit(1)


def speedup(folder):
    images, held_out, rows = 2_100, 50, []
    settings = [*layouts(images, folder), f"data.most_held_out={held_out}", "logger=none"]
    for processes, threads in ((1, 1), (1, 2), (2, 1)):
        trainer = ["trainer=ddp", f"trainer.devices={processes}"] * (processes > 1)
        out = f"out={folder}/{processes}x{threads}"
        run = Watched(*settings, *trainer, "recipe.images_per_step=32", out, threads=threads)
        seconds = (run.printed("epoch   2") - run.printed("epoch   1")).wall
        run.kill()
        rows.append([processes, threads, (images - 2 * held_out) / seconds])
    print_markdown(
        "The second epoch of gated_mlp, 32 images a step, by the wall clock",
        ["processes", "threads each", "images a second", "speed-up"],
        [[*row[:2], f"{row[2]:.0f}", f"{row[2] / rows[0][2]:.2f}"] for row in rows],
    )


PARTS = {part.__name__: part for part in (size, cache, kills, speedup)}
USUAL = ("size", "kills", "speedup")


def main(names=USUAL):
    for name in names:
        if name not in PARTS:
            sys.exit(__doc__)
        with tempfile.TemporaryDirectory() as folder:
            PARTS[name](Path(folder))


if __name__ == "__main__":
    main(sys.argv[1:] or USUAL)
