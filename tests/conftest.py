import os
from importlib.util import find_spec
from pathlib import Path

import pytest
from hypothesis import settings

# Before torch is imported: the test workers share the cores, and idle threads would spin on them.
os.environ["OMP_NUM_THREADS"] = "1"
os.environ |= {"WANDB_ERROR_REPORTING": "false", "ORT_DISABLE_TELEMETRY": "1"}

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")

NEEDED = {
    "rescoring/test_export.py": "onnxscript",
    "rescoring/test_exported_model.py": "onnxruntime",
}
collect_ignore = [tests for tests, library in NEEDED.items() if not find_spec(library)]

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="session")
def shared():
    """The folder of real data, which the project does not ship."""
    folder = Path(os.environ.get("LIGHTNING_CTX_SHARED", ROOT.parent / "shared"))
    if not (folder / "data").is_dir():
        pytest.skip("no real data: set LIGHTNING_CTX_SHARED")
    return folder


@pytest.fixture(scope="session", autouse=True)
def isolated_environment(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LIGHTNING_CTX_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def coco_files(tmp_path_factory):
    """Sixty synthetic scenes and their detections as COCO files, and the words that name them."""
    from tests.scenes import write_coco_files

    return write_coco_files(tmp_path_factory.mktemp("coco"), 60, seed=0)
