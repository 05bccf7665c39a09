"""Follows docs/new-variant.md in a copy of the checkout."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
PROGRAMS = {"python": [sys.executable], "lightning-ctx": [sys.executable, "-m", "lightning_ctx"]}
SMALL = ["data.scenes=600", "logger=none", "report.resamples=5", "trainer.accelerator=cpu"]


def test_the_walk_gives_a_variant_that_raises_ap(tmp_path):
    for folder in ("lightning_ctx", "experiments"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    shutil.copy(ROOT / "run.py", tmp_path)
    page = (ROOT / "docs/new-variant.md").read_text()
    files = re.findall(r"Save this as `(.+?)`.*?```\w+\n(.*?)```", page, re.DOTALL)
    assert len(files) == 3
    for path, content in files:
        (tmp_path / path).write_text(content)

    for line in re.search(r"```sh\n(.*?)```", page, re.DOTALL)[1].splitlines():
        program, *words = line.split()
        command = [*PROGRAMS[program], *words, *SMALL * ("run.py" in words)]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
    assert "crowding_any_class" in done.stdout

    runs = [json.loads(path.read_text()) for path in tmp_path.glob("runs/crowding/*/metrics.json")]
    assert len({run["rescored"]["AP"] for run in runs}) == 2
    assert all(run["rescored"]["AP"] > run["baseline"]["AP"] for run in runs)
