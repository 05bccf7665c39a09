"""Time and memory of each command and Python entry: python -m benchmarks.commands [--sizes]

The usual input is the 2,972 `fit` images of voc2007/ncnn, with darknet as a second source, and as
many frames of kitti-car/yolov3. The small one is a tenth of it, and the large one ten copies.
`compare` is given 1, 9 and 90 copies of a run.
"""

import argparse
import gzip
import json
import shutil
from dataclasses import asdict
from functools import cache, partial
from typing import NamedTuple

from benchmarks.measuring import WORK, cli, measure, print_markdown, remembered
from benchmarks.sets import files

FIRST, SECOND, VIDEO = "voc2007/ncnn", "voc2007/darknet", "video/kitti-car/yolov3"


class Size(NamedTuple):
    images: int
    copies: int
    runs: int


SIZES = {"small": Size(297, 1, 1), "usual": Size(2972, 1, 9), "large": Size(2972, 10, 90)}


def write_inputs(folder, name, size):
    """A set's first images, copied under new ids."""
    truth, rows = (json.loads(gzip.decompress(path.read_bytes())) for path in files(name, "fit"))
    place = {image["id"]: n for n, image in enumerate(truth["images"][: size.images], 1)}

    def copied(entries, key):
        kept = [entry for entry in entries if entry[key] in place]
        return [e | {key: place[e[key]] + n * len(place)} for n in range(size.copies) for e in kept]

    objects = [e | {"id": n} for n, e in enumerate(copied(truth["annotations"], "image_id"), 1)]
    images = [e | {"file_name": f"{e['id']}.jpg"} for e in copied(truth["images"], "id")]
    for image in images:
        if "video_id" in image:
            image["video_id"] = f"{image['video_id']}-{(image['id'] - 1) // len(place)}"
    source, _, detector = name.rpartition("/")
    paths = folder / source / "annotations.json", folder / source / f"{detector}.json"
    paths[0].parent.mkdir(parents=True, exist_ok=True)
    paths[0].write_text(json.dumps(truth | {"images": images, "annotations": objects}))
    paths[1].write_text(json.dumps(copied(rows, "image_id")))
    return paths


def copy_run(run, sweep, copies):
    metrics = json.loads((run / "metrics.json").read_text())
    for seed in range(copies):
        copy = shutil.copytree(run, sweep / str(seed), dirs_exist_ok=True)
        (copy / "metrics.json").write_text(json.dumps(metrics | {"seed": seed}))


def command_lines(size):
    """In an order in which each finds what it needs. All sizes use the usual one's models."""
    here, models = WORK / "commands" / size, WORK / "commands" / "usual"
    (truth, first), (_, second), (frames, video) = (
        write_inputs(here, name, SIZES[size]) for name in (FIRST, SECOND, VIDEO)
    )
    after, pair = here / "rescored.json", ["--annotations", truth, "--detections"]
    rescoring = [first, "--images", truth, "--out", after, "--refine-boxes"]
    data = [f"data.annotations={truth}", f"data.detections={first}", f"data.cache={here}/cache"]
    on_video = ["--annotations", frames, "--detections", video, "--video"]
    filling = [video, "--images", frames, "--out", here / "filled.json", "--fill-gaps"]
    fusing = [first, second, "--images", truth, "--out", here / "fused.json"]
    return {
        "fit": [*pair, first, "--out", here / "model"],
        "export": [models / "model", "--out", here / "model.onnx", "--refine-boxes"],
        "rescore": [models / "model", *rescoring],
        "rescore, ONNX file": [here / "model.onnx", *rescoring],
        "fit, two sources": [*pair, first, "--detections", second, "--out", here / "fusion"],
        "fuse": [models / "fusion", *fusing],
        "fit --video": [*on_video, "--out", here / "recorded"],
        "fit --video --live": [*on_video, "--live", "--out", here / "live"],
        "rescore --fill-gaps": [models / "recorded", *filling, "--refine-boxes"],
        "evaluate": [*pair, first],
        "evaluate --baseline": [*pair, after, "--baseline", first],
        "report": [*pair, after, "--baseline", first, "--out", here / "report.html"],
        "run": ["data=files", *data, f"out={here / 'run'}"],
        "compare": [here / "sweep"],
    }


@cache
def commands(size):
    here = WORK / "commands" / size

    def timed(title, arguments, _):
        if title == "run":  # a finished run would only repeat its results
            for folder in ("run", "cache"):
                shutil.rmtree(here / folder, ignore_errors=True)
        if title == "compare":
            copy_run(here / "run", here / "sweep", SIZES[size].runs)
        return asdict(cli(title.replace(",", "").split()[0], *arguments))

    lines = command_lines(size)
    if size != "usual":  # it trains as `fit --video` does, and is needed only for `stream`
        del lines["fit --video --live"]
    return {
        title: remembered(f"commands/{size}/timed/{title}", partial(timed, title, arguments))
        for title, arguments in lines.items()
    }


def entries(size):
    def timed(_):
        folders = (WORK / "commands" / each for each in (size, "usual"))
        return json.loads(measure(["-m", "benchmarks.entries", *folders]).output)

    return remembered(f"commands/{size}/entries", timed)


def main(sizes=tuple(SIZES)):
    commands("usual")
    columns = [commands(size) for size in sizes]
    rows = [
        [
            f"`{title}`",
            *(f"{c[title]['cpu_seconds']:.1f} s, {c[title]['megabytes']:,.0f} MB" for c in columns),
        ]
        for title in commands("usual")
        if all(title in column for column in columns)
    ]
    print_markdown("CPU seconds on one thread, start-up included, and memory", ["", *sizes], rows)
    columns = [entries(size) for size in sizes]
    rows = [[title, *(f"{column[title]:.2f} s" for column in columns)] for title in columns[0]]
    print_markdown("CPU seconds in Python, after the imports", ["", *sizes], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    main(**vars(parser.parse_args()))
