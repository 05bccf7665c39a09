"""A whole report with 1,000 resamples against pycocotools: python -m benchmarks.report

The report compares the detector with a copy whose scores are jittered, so that every part of the
page has work to do.
"""

import json
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.evaluation import command, race, unpacked


def jitter(source, target):
    rows = json.loads(source.read_text())
    powers = np.random.default_rng(0).uniform(0.7, 1.4, len(rows)).tolist()
    pairs = zip(rows, powers, strict=True)
    target.write_text(json.dumps([row | {"score": row["score"] ** power} for row, power in pairs]))


def main():
    with tempfile.TemporaryDirectory() as folder:
        annotations, baseline = unpacked(folder)
        changed, page = Path(folder) / "changed.json", Path(folder) / "report.html"
        jitter(baseline, changed)
        inputs = (annotations, changed, "--baseline", baseline, "--resamples", "1000")
        entrants = {
            "`evaluate --baseline`": command("evaluate", *inputs),
            "`report`": command("report", *inputs, "--out", page),
        }
        race(annotations, baseline, entrants)


if __name__ == "__main__":
    main()
