"""Ultralytics and timm need torchvision, so they may live in an environment of their own."""

import os
import subprocess
from pathlib import Path

import pytest

VARIABLE = "LIGHTNING_CTX_TOOLKITS"
NEEDED = ("ultralytics", "supervision", "trackers", "transformers", "timm")


def test_the_tests_that_need_toolkits_pass_there():
    environment = dict(os.environ)
    python = environment.pop(VARIABLE, None)
    if not python:
        pytest.skip(f"set {VARIABLE} to a Python that has {', '.join(NEEDED)}")
    # A missing package would only make its tests skip.
    found = f"import importlib.util as u, sys; sys.exit(not all(map(u.find_spec, {NEEDED})))"
    assert subprocess.run([python, "-c", found]).returncode == 0, f"{python} lacks one of {NEEDED}"
    command = [python, "-m", "pytest", "-q", "tests/toolkits", "tests/detect"]
    assert subprocess.run(command, cwd=Path(__file__).parents[2], env=environment).returncode == 0
