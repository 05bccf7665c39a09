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

from benchmarks import saving
from benchmarks.measuring import measure, print_markdown
from lightning_ctx import InputError, formats
from lightning_ctx.core.detections import MAX_CLASSES, Annotations, Classes, Detections, Images
from lightning_ctx.formats.files import MAX_FILE_BYTES

MILLION, SMALL, REPEATS = 1_000_000, 10_000, 3
CLASSES = 80
MEMORY_CAP = 2 * 10**9
LOADERS = {
    "lightning-ctx": "from lightning_ctx.formats import read_pair; read_pair(*map(Path, argv[1:]))",
    "pycocotools": "from pycocotools.coco import COCO; COCO(argv[1]).loadRes(argv[2])",
}
# A child's ru_maxrss starts from its parent's, so each reports its own peak.
SCRIPT = """from sys import argv; from pathlib import Path; {}
print(Path('/proc/self/status').read_text().split('VmHWM:')[1].split()[0])"""


def draw(count, objects=10, copies=10):
    """Annotations on `count` images, and `copies` detections around each object."""
    random, numbers = np.random.default_rng(0), np.arange(count)
    names = np.array([f"{number + 1:06d}.jpg" for number in numbers])
    images = Images(numbers + 1, names, np.tile([640.0, 480.0], (count, 1)), numbers)
    ids = tuple(range(1, CLASSES + 1))
    classes = Classes(ids, tuple(f"class{id:02d}" for id in ids), (None,) * CLASSES)
    image = numbers.repeat(objects)
    label, blank = random.integers(CLASSES, size=len(image)), np.zeros(len(image))
    boxes = random.uniform((10, 10, 20, 20), (300, 300, 150, 150), (len(image), 4)).round(2)
    source = np.arange(len(image)).repeat(copies)
    near = (boxes[source] + random.uniform(-5, 5, (len(source), 4))).round(2)
    scores = random.random(len(source)).round(5)
    return (
        Annotations(images, classes, image, label, boxes, blank, blank > 0),
        Detections(images, classes, image[source], label[source], near, scores),
    )


def against_pycocotools(folder):
    objects, rows = draw(MILLION // 100)
    results = saving.as_json(folder / "d.json", saving.coco_rows(rows))
    paths = saving.coco_file(folder / "a.json", objects), results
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
    objects, _ = draw(rows // 10, copies=0)
    listed = saving.coco_file(folder / "objects.json", objects)
    annotation_paths = {
        "COCO annotations": listed,
        "VOC XML": saving.voc_folder(folder / "xml", objects),
        "YOLO labels": saving.yolo_folder(folder / "labels", objects),
    }
    objects, found = draw(rows // 100)
    formats.write_archive(folder / "archive.npz", found)
    detection_paths = {
        "COCO results": saving.as_json(folder / "results.json", saving.coco_rows(found)),
        "gzipped": saving.as_json(folder / "results.json.gz", saving.coco_rows(found)),
        "full COCO file": saving.coco_file(folder / "full.json", found),
        "archive": folder / "archive.npz",
        "YOLO text": saving.yolo_folder(folder / "predicted", found),
        "devkit text": saving.devkit_folder(folder / "devkit", found),
        "map_out text": saving.map_out_folder(folder / "map_out", found),
    }
    read = partial(formats.read_annotations, images=listed)
    calls = {name: partial(read, path) for name, path in annotation_paths.items()}
    read = partial(formats.read_detections, annotations=objects)
    return calls | {name: partial(read, path) for name, path in detection_paths.items()}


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
    np.savez_compressed(folder / "bomb.npz", score=np.zeros(5 * 10**7))
    yield "400 MB in a 400 kB archive", folder / "bomb.npz"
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
    annotations, rows = saving.coco_file(folder / "few.json", draw(10)[0]), []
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
