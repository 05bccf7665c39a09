import json
import os
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings

# Before torch is imported: the test workers share the cores, and idle threads would spin on them.
os.environ["OMP_NUM_THREADS"] = "1"

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")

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
    from lightning_ctx.synthetic.detector import SimulatedDetector
    from lightning_ctx.synthetic.scenes import make_scenes

    def rows(part, **more):
        columns = {"image_id": part.image + 1, "category_id": part.label + 1, "bbox": part.boxes}
        columns = {name: values.tolist() for name, values in (columns | more).items()}
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    scenes = make_scenes(60, 0)
    found, sizes = SimulatedDetector().detect(scenes), scenes.images.sizes.tolist()
    truth = {
        "images": [{"id": n, "width": w, "height": h} for n, (w, h) in enumerate(sizes, 1)],
        "categories": [{"id": n, "name": name} for n, name in enumerate(scenes.classes.names, 1)],
        "annotations": [row | {"id": n} for n, row in enumerate(rows(scenes), 1)],
    }
    folder = tmp_path_factory.mktemp("coco")
    paths = {name: folder / f"{name}.json" for name in ("annotations", "detections")}
    paths["annotations"].write_text(json.dumps(truth))
    paths["detections"].write_text(json.dumps(rows(found, score=found.scores)))
    return SimpleNamespace(
        **paths,
        options=[f"--{name}={path}" for name, path in paths.items()],
        overrides=["data=files", *(f"data.{name}={path}" for name, path in paths.items())],
    )
