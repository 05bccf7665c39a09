"""Synthetic scenes and their simulated detections, as the files that a user would have."""

import json
from types import SimpleNamespace

from lightning_ctx.synthetic.detector import SimulatedDetector
from lightning_ctx.synthetic.scenes import make_scenes


def write_coco_files(folder, count, seed):
    """Gives the two paths, and the options and overrides that name them."""

    def rows(part, **more):
        columns = {"image_id": part.image + 1, "category_id": part.label + 1, "bbox": part.boxes}
        columns = {name: values.tolist() for name, values in (columns | more).items()}
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    scenes = make_scenes(count, seed)
    found, sizes = SimulatedDetector(seed).detect(scenes), scenes.images.sizes.tolist()
    truth = {
        "images": [{"id": n, "width": w, "height": h} for n, (w, h) in enumerate(sizes, 1)],
        "categories": [{"id": n, "name": name} for n, name in enumerate(scenes.classes.names, 1)],
        "annotations": [row | {"id": n} for n, row in enumerate(rows(scenes), 1)],
    }
    folder.mkdir(exist_ok=True)
    paths = {name: folder / f"{name}.json" for name in ("annotations", "detections")}
    paths["annotations"].write_text(json.dumps(truth))
    paths["detections"].write_text(json.dumps(rows(found, score=found.scores)))
    return SimpleNamespace(
        **paths,
        options=[f"--{name}={path}" for name, path in paths.items()],
        overrides=["data=files", *(f"data.{name}={path}" for name, path in paths.items())],
    )
