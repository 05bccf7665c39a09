"""The whole `evaluate` command against a pycocotools script: python -m benchmarks.evaluation

Both read the same plain JSON files, on one thread, start-up included.
"""

import compileall
import gzip
import tempfile
from pathlib import Path

import lightning_ctx
from benchmarks.measuring import measure, print_markdown
from benchmarks.sets import files

TIMED_SET = "voc2007/caffe"
REPEATS = 3
PYCOCOTOOLS_SCRIPT = """
import sys
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
truth = COCO(sys.argv[1])
truth.dataset.setdefault("info", {})
evaluator = COCOeval(truth, truth.loadRes(sys.argv[2]), "bbox")
evaluator.evaluate()
evaluator.accumulate()
evaluator.summarize()
"""


def unpacked(folder):
    """The test files as plain JSON, which is all that pycocotools reads."""
    for source in files(TIMED_SET, "test"):
        target = Path(folder) / source.stem
        target.write_bytes(gzip.decompress(source.read_bytes()))
        yield target


def command(name, annotations, detections, *options):
    paths = ["--annotations", annotations, "--detections", detections]
    return ["-m", "lightning_ctx", name, *paths, *options]


def race(annotations, detections, entrants):
    """Print each entrant's best times beside pycocotools'. They take turns, so share any load."""
    compileall.compile_dir(lightning_ctx.__path__[0], quiet=1)  # as pip does when it installs
    entrants = {
        "pycocotools script": ["-c", PYCOCOTOOLS_SCRIPT, annotations, detections]
    } | entrants
    rounds = [[measure(arguments) for arguments in entrants.values()] for _ in range(REPEATS)]
    best = [
        (min(run.seconds for run in runs), min(run.cpu_seconds for run in runs))
        for runs in zip(*rounds, strict=True)
    ]
    rows = [
        [name, f"{seconds:.2f}", f"{cpu:.2f}", f"{best[0][1] / cpu:.1f}"]
        for name, (seconds, cpu) in zip(entrants, best, strict=True)
    ]
    header = ["", "seconds", "CPU seconds", "times pycocotools' speed, by CPU"]
    print_markdown(f"Whole commands on {TIMED_SET}", header, rows)


def main():
    with tempfile.TemporaryDirectory() as folder:
        pair = tuple(unpacked(folder))
        options = {"`evaluate`": [], "`evaluate --json`": ["--json"]}
        race(*pair, {name: command("evaluate", *pair, *options[name]) for name in options})


if __name__ == "__main__":
    main()
