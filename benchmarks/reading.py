"""The readers' speed, memory, growth and limits: python -m benchmarks.reading

The files are drawn at random, with 100 detections and 10 objects an image over 80 classes.
"""

import gzip
import resource
import shutil
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stderr
from functools import partial
from io import StringIO
from pathlib import Path

import numpy as np

from benchmarks.measuring import measure, print_markdown
from lightning_ctx import InputError, formats
from lightning_ctx.core.detections import MAX_CLASSES
from lightning_ctx.formats.files import MAX_FILE_BYTES
from tests.formats import forms

MILLION, SMALL, REPEATS = 1_000_000, 10_000, 3
MEMORY_CAP = 2 * 10**9
LOADERS = {
    "lightning-ctx": "from lightning_ctx.formats import read_pair; read_pair(*map(Path, argv[1:]))",
    "pycocotools": "from pycocotools.coco import COCO; COCO(argv[1]).loadRes(argv[2])",
}
# A child's ru_maxrss starts from its parent's, so each reports its own peak.
SCRIPT = """from sys import argv; from pathlib import Path; {}
print(Path('/proc/self/status').read_text().split('VmHWM:')[1].split()[0])"""


def draw(images, objects=10, copies=10):
    """COCO annotations, and `copies` results around each object."""
    random = np.random.default_rng(0)
    count = images * objects
    boxes = np.hstack([random.uniform(10, 300, (count, 2)), random.uniform(20, 150, (count, 2))])
    columns = zip(random.integers(1, 81, count).tolist(), boxes.round(2).tolist(), strict=True)
    rows = [
        {"id": n + 1, "image_id": n // objects + 1, "category_id": label, "bbox": box, "iscrowd": 0}
        for n, (label, box) in enumerate(columns)
    ]
    size = {"width": 640, "height": 480}
    coco = {
        "info": {},
        "images": [{"id": n, "file_name": f"{n:06d}.jpg", **size} for n in range(1, images + 1)],
        "categories": [{"id": id, "name": f"class{id:02d}"} for id in range(1, 81)],
        "annotations": rows,
    }
    near = boxes.repeat(copies, axis=0) + random.uniform(-5, 5, (count * copies, 4))
    columns = zip(near.round(2).tolist(), random.random(len(near)).round(5).tolist(), strict=True)
    results = [
        {key: rows[n // copies][key] for key in ("image_id", "category_id")}
        | {"bbox": box, "score": score}
        for n, (box, score) in enumerate(columns)
    ]
    return coco, results


def against_pycocotools(folder):
    coco, results = draw(MILLION // 100)
    paths = forms.save(folder / "a.json", coco), forms.save(folder / "d.json", results)
    del coco, results
    runs = {name: [] for name in LOADERS}
    for _ in range(REPEATS):
        for name, loader in LOADERS.items():
            run = measure(["-c", SCRIPT.format(loader), *paths])
            runs[name].append((run.cpu_seconds, int(run.output.split()[-1]) / 1024))
    best = {name: np.min(figures, axis=0) for name, figures in runs.items()}
    rows = [[name, f"{seconds:.2f}", f"{peak:.0f}"] for name, (seconds, peak) in best.items()]
    rows.append(
        ["ratio", *(f"{ratio:.1f}" for ratio in best["pycocotools"] / best["lightning-ctx"])]
    )
    print_markdown("A million detections in COCO JSON", ["", "CPU seconds", "peak MB"], rows)


def readers(folder, rows):
    """For each form, a call that reads this many rows, with its checks and joins."""
    folder.mkdir()
    coco, _ = draw(rows // 10, copies=0)
    listed = forms.save(folder / "objects.json", coco)
    labels = forms.save_yolo(folder / "labels", coco, coco["annotations"])
    calls = {
        "COCO annotations": partial(formats.read_annotations, listed),
        "VOC XML": partial(formats.read_annotations, forms.save_voc(folder / "xml", coco)),
        "YOLO labels": partial(formats.read_annotations, labels, images=listed),
    }
    coco, results = draw(rows // 100)
    truth = formats.read_annotations(forms.save(folder / "truth.json", coco))
    names = ("COCO results", "gzipped", "full COCO file", "archive", "YOLO text", "devkit text")
    for name, form in zip(names, forms.DETECTION_FORMS, strict=True):
        path = forms.save_detections(form, folder, coco, results)
        calls[name] = partial(formats.read_detections, path, truth)
    return calls


def cpu_seconds(call):
    start = time.process_time()
    with redirect_stderr(StringIO()):
        call()
    return time.process_time() - start


def growth(folder):
    sizes = [readers(folder / str(rows), rows) for rows in (SMALL, 10 * SMALL)]
    rows = []
    for name in sizes[0]:
        turns = [[cpu_seconds(calls[name]) for calls in sizes] for _ in range(REPEATS)]
        small, large = np.min(turns, axis=0)
        rows.append([name, f"{small:.3f}", f"{large:.3f}", f"{large / small:.1f}"])
    header = ["", f"{SMALL:,} rows", f"{10 * SMALL:,} rows", "ratio"]
    print_markdown("CPU seconds of each reader", header, rows)


def past_the_limits(folder):
    def written(name, content, size=None):
        path = folder / name
        path.parent.mkdir(exist_ok=True)
        with path.open("wb") as file:
            file.write(content)
            file.truncate(size)  # sparse
        return path if path.parent == folder else path.parent

    row = b'{"image_id":1,"category_id":%d,"bbox":[10,10,50,50],"score":0.5}'
    yield "a 5 GiB JSON file", written("huge.json", b"[", MAX_FILE_BYTES + (1 << 30))
    yield "a 3 GiB JSON file, over the cap", written("large.json", b"[", 3 << 30)
    yield "16 GiB in a 16 MB gzip", written("bomb.json.gz", gzip.compress(b" " * (1 << 24)) * 1024)
    yield (
        "400 MB in a 400 kB archive",
        forms.save_npz(folder / "b.npz", [], score=np.zeros(5 * 10**7)),
    )
    classes = b",".join(row % id for id in range(100 * MAX_CLASSES))
    yield "a million classes", written("classes.json", b"[%b]" % classes)
    crowded = b",".join([row % 1] * MILLION)
    yield "a million rows on one image, JSON", written("crowded.json", b"[%b]" % crowded)
    yield "ten million, YOLO", written("yolo/000001.txt", b"0 .5 .5 .1 .1 .9\n" * 10 * MILLION)
    devkit = b"000001 .9 10 10 50 50\n" * 10 * MILLION
    yield "ten million, devkit", written("devkit/comp4_det_test_class01.txt", devkit)


def refusal(annotations, detections):
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))
    start = time.process_time()
    try:
        formats.read_pair(annotations, detections)
    except InputError as error:
        return str(error).partition(": ")[2], f"{time.process_time() - start:.2f}"
    return "NOT REFUSED", ""


def limits(folder):
    annotations, rows = forms.save(folder / "few.json", draw(10)[0]), []
    for name, path in past_the_limits(folder):
        with ProcessPoolExecutor(1, max_tasks_per_child=1) as fresh:
            rows.append([name, *fresh.submit(refusal, annotations, path).result()])
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    print_markdown("Refusals under a 2 GB memory cap", ["", "message", "CPU seconds"], rows)


def main():
    for part in growth, against_pycocotools, limits:
        with tempfile.TemporaryDirectory() as folder:
            part(Path(folder))


if __name__ == "__main__":
    main()
