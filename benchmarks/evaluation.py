"""The whole `evaluate` command against a pycocotools script: python -m benchmarks.evaluation

Both read the same plain JSON files, on one thread, start-up included. Also prints how far each
set's figures are from reference.json.
"""

import gzip
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.sets import SETS, data_file, files

TIMED_SET = "voc2007/caffe"
REPEATS = 3
ONE_THREAD = {"OMP_NUM_THREADS": "1", "RAYON_NUM_THREADS": "1"}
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


def unpacked(name, folder):
    """A set's test files as plain JSON, which is all that pycocotools reads."""
    for source in files(name, "test"):
        target = Path(folder) / source.stem
        target.write_bytes(gzip.decompress(source.read_bytes()))
        yield target


def command(name, annotations, detections, *options):
    paths = ["--annotations", annotations, "--detections", detections]
    return ["-m", "lightning_ctx", name, *paths, *options]


def python(arguments):
    environment = os.environ | ONE_THREAD
    done = subprocess.run([sys.executable, *arguments], env=environment, capture_output=True)
    if done.returncode:
        sys.exit(done.stderr.decode())
    return done.stdout


def race(annotations, detections, entrants):
    """Print each entrant's best time beside pycocotools'. They take turns, so share any load."""
    entrants = {"pycocotools": ["-c", PYCOCOTOOLS_SCRIPT, annotations, detections], **entrants}
    best = dict.fromkeys(entrants, float("inf"))
    for _ in range(REPEATS):
        for name, arguments in entrants.items():
            start = time.perf_counter()
            python(arguments)
            best[name] = min(best[name], time.perf_counter() - start)
    print(f"| {TIMED_SET} | seconds | times pycocotools' speed |\n|---|--:|--:|")
    for name, seconds in best.items():
        print(f"| {name} | {seconds:.2f} | {best['pycocotools'] / seconds:.1f} |")
    return best


def main():
    reference = json.loads(data_file("reference.json").read_text())
    print("| set | largest difference from reference.json |\n|---|--:|")
    for name in SETS:
        figures = json.loads(python(command("evaluate", *files(name, "test"), "--json")))
        gap = max(abs(figures[key] - value) for key, value in reference[name].items())
        print(f"| {name} | {gap:.0e} |")
    print()
    with tempfile.TemporaryDirectory() as folder:
        pair = tuple(unpacked(TIMED_SET, folder))
        options = {"evaluate": [], "evaluate --json": ["--json"]}
        race(*pair, {name: command("evaluate", *pair, *options[name]) for name in options})


if __name__ == "__main__":
    main()
