"""`fit`, `rescore` and `evaluate` as real processes, with nothing that Windows or macOS lacks."""

import json
import subprocess
import sys

from tests.scenes import write_coco_files


def command(folder, *arguments):
    words = [sys.executable, "-m", "lightning_ctx", *map(str, arguments)]
    done = subprocess.run(words, cwd=folder, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_fitting_and_rescoring_raise_ap_on_new_images(tmp_path):
    (folder := tmp_path / "my données").mkdir()
    fit, test = (write_coco_files(folder / str(seed), 300, seed) for seed in (0, 1))
    command(folder, "fit", *fit.options, "--no-flip", "--set=recipe.epochs=3", "--out=model")
    for _ in range(2):  # the second replaces the first one's output
        rescoring = ["model", test.detections, "--images", test.annotations]
        command(folder, "rescore", *rescoring, "--out=rescored.json")
    comparing = ["--annotations", test.annotations, "--baseline", test.detections]
    comparing += ["--detections=rescored.json", "--resamples=100"]
    assert "AP rose" in command(folder, "evaluate", *comparing)
    assert json.loads(command(folder, "evaluate", *comparing, "--json"))["AP_change"] > 0.005
