"""Each command's start-up, time and memory: python -m benchmarks.commands

The usual input is the `fit` files of voc2007/ncnn. The small one is its first 100 images, and the
large one is ten copies of it. `compare` is given 1, 9 and 90 copies of a run.
"""

import gzip
import json
import shutil
from dataclasses import asdict

from benchmarks.accuracy import through_commands
from benchmarks.measuring import WORK, cli, print_markdown, remembered
from benchmarks.sets import files

NAME = "voc2007/ncnn"
SIZES = {
    "small": (100, 1, 1),
    "usual": (None, 1, 9),
    "large": (None, 10, 90),
}  # images, copies, runs


def write_inputs(folder, images, copies):
    truth, rows = (json.loads(gzip.decompress(path.read_bytes())) for path in files(NAME, "fit"))
    place = {image["id"]: n for n, image in enumerate(truth["images"][:images], 1)}

    def copied(entries, key):
        kept = [entry for entry in entries if entry[key] in place]
        return [e | {key: place[e[key]] + n * len(place)} for n in range(copies) for e in kept]

    objects = [e | {"id": n} for n, e in enumerate(copied(truth["annotations"], "image_id"), 1)]
    frames = [e | {"file_name": f"{e['id']}.jpg"} for e in copied(truth["images"], "id")]
    paths = folder / "annotations.json", folder / "detections.json"
    folder.mkdir(parents=True, exist_ok=True)
    paths[0].write_text(json.dumps(truth | {"images": frames, "annotations": objects}))
    paths[1].write_text(json.dumps(copied(rows, "image_id")))
    return paths


def measure_all(size):
    (images, copies, runs), folder = SIZES[size], WORK / "commands" / size
    truth, before = write_inputs(folder, images, copies)
    model, after = through_commands(NAME, 0)["model"], folder / "rescored.json"
    pair = ["--annotations", truth, "--detections"]
    data = [f"data.annotations={truth}", f"data.detections={before}", f"data.cache={folder}/cache"]
    lines = {
        "fit": [*pair, before, "--out", folder / "model"],
        "rescore": [model, before, "--images", truth, "--out", after, "--refine-boxes"],
        "evaluate": [*pair, before],
        "evaluate --baseline": [before, *pair, after],
        "report": [*pair, after, "--baseline", before, "--out", folder / "report.html"],
        "run": ["data=files", *data, f"out={folder / 'run'}"],
        "compare": [folder / "sweep"],
    }

    def measured(command):
        if command == "compare":
            copy_run(folder, runs)
        return asdict(cli(*command.split(), *lines[command]))

    return {c: remembered(f"commands/{size}/timed/{c}", lambda _, c=c: measured(c)) for c in lines}


def copy_run(folder, runs):
    metrics = json.loads((folder / "run" / "metrics.json").read_text())
    for seed in range(runs):
        copy = shutil.copytree(folder / "run", folder / "sweep" / str(seed), dirs_exist_ok=True)
        (copy / "metrics.json").write_text(json.dumps(metrics | {"seed": seed}))


def main():
    columns, rows = [measure_all(size) for size in SIZES], []
    for command in columns[0]:
        start_up = min(cli(command.split()[0], "--help").cpu_seconds for _ in range(2))
        cells = [
            f"{c[command]['cpu_seconds']:.1f} s, {c[command]['megabytes']:.0f} MB" for c in columns
        ]
        rows.append([f"`{command}`", f"{start_up:.2f} s", *cells])
    print_markdown("CPU seconds on one thread, and peak memory", ["", "`--help`", *SIZES], rows)


if __name__ == "__main__":
    main()
