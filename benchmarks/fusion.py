"""Fusion on nine sets of real detectors: python -m benchmarks.fusion [--seeds 3] [--sets] [--parts]

The sources, tuned WBF and ours are scored by pycocotools. The other rows use the default
evaluator, which the tests hold equal to it. Several processes of this command share the work.
"""

import json
import time
import timeit
import warnings
from functools import partial

import numpy as np

from benchmarks import fusion_peers
from benchmarks.fusion_video import (
    REFERENCE,
    ap,
    figures,
    fit_config,
    live_arrays,
    options,
    read,
    row,
    save_fitted,
    share_out,
)
from benchmarks.measuring import measure, print_markdown, remembered, spread
from lightning_ctx import Rescorer
from lightning_ctx.linking.sources import link_sources

SETS = {
    "three-views": ("coco", ("yolov8n", "yolov8n-flip", "yolov8n-small")),
    "detr+yolov8n": ("coco", ("detr", "yolov8n")),
    "voc-two": ("voc2007", ("ncnn", "darknet")),
    "voc-three": ("voc2007", ("ncnn", "darknet", "caffe")),
    "thermal": ("field/thermal", ("mbnet", "mlpd", "msds-rcnn")),
    "chest-xray": ("field/chest-xray", ("run2", "run1", "run7")),
    "camera-traps": ("field/camera-traps", ("yolov8s-b", "yolov8s-d")),
    "faces": ("field/faces", ("yolov7-face", "yolov5-face")),
    "kitti-car": ("video/kitti-car", ("yolov3", "rrc")),
}
PARTS = ("peers", "ours", "few", "speed", "scale")
CUT, FEW_IMAGES, TIMED_IMAGES, TIMINGS = 0.25, 100, 300, 3
SIZES = ((2, 1_000), (10, 1_000), (2, 10_000))  # sources and images


def peers(name, seed=0):
    return fusion_peers.measured(name, partial(read, *SETS[name]))


def ours(name, seed):
    config = fit_config("fusion", seed)
    return remembered(f"fusion/{name}/{seed}", partial(_fitted, name, config, REFERENCE))


def few(name, seed):
    config = fit_config("fusion", seed, f"data.most_images={FEW_IMAGES}")
    return remembered(f"fusion-few/{name}/{seed}", partial(_fitted, name, config, "hotcoco"))


def _fitted(name, config, backend, folder):
    from lightning_ctx.fit.guard import fit_fusion
    from lightning_ctx.rescoring.torch_model import TorchModel

    data, start = read(*SETS[name], "fit"), time.process_time()
    fitted = fit_fusion(config, *data, names=SETS[name][1])
    cpu_seconds, model = time.process_time() - start, TorchModel(fitted.card, fitted.network)
    annotations, sources = read(*SETS[name], "test")
    cut = [rows.take(rows.reaching(CUT)) for rows in sources]
    return {
        "AP": ap(annotations, model.fuse(sources), backend),
        "plain average": ap(annotations, link_sources(sources, fitted.card.fusion)),
        "gain when cut": ap(annotations, model.fuse(cut)) - max(ap(annotations, s) for s in cut),
        "choice": _choice(fitted.card.blend_for(refine_boxes=True)),
        "cpu_seconds": cpu_seconds,
        "model": save_fitted(folder, fitted),
    }


def _choice(blend):
    if blend is None:
        return "best source"
    return "network" if any(blend.weights) else "average"


def speed(name, seed=0):
    return remembered(f"fusion-speed/{name}", lambda _: _speed(name))


def _speed(name):
    """Images a CPU second. The package is handed its boxes already scaled to the image."""
    import torch
    from ensemble_boxes import weighted_boxes_fusion

    torch.set_num_threads(1)
    rescorer, (annotations, sources) = (
        Rescorer.load(ours(name, 0)["model"]),
        read(*SETS[name], "test"),
    )
    chosen = np.sort(np.random.default_rng(0).permutation(len(annotations.images))[:TIMED_IMAGES])
    sources = [rows.on_images(chosen) for rows in sources]
    arrays = [live_arrays(rows) for rows in sources]
    sizes = [(height, width) for width, height in sources[0].images.sizes.tolist()]
    scaled = [
        ([corners.clip(0, 1) for corners in boxes], scores, labels)
        for boxes, scores, labels in fusion_peers.package_inputs(sources)
    ]
    settings, images = peers(name)["settings"], list(zip(sizes, *arrays, strict=True))
    calls = {
        "package": lambda: [weighted_boxes_fusion(*image, **settings) for image in scaled],
        "many": lambda: rescorer.fuse(arrays, image_sizes=sizes),
        "one": lambda: [rescorer.fuse(image, image_sizes=size) for size, *image in images],
    }
    least = dict.fromkeys(calls, np.inf)
    for _ in range(TIMINGS):
        for key, call in calls.items():
            with warnings.catch_warnings(action="ignore"):  # the package's, on boxes without area
                seconds = timeit.timeit(call, timer=time.process_time, number=1)
            least[key] = min(least[key], seconds)
    return {key: len(chosen) / seconds for key, seconds in least.items()}


def print_accuracy(sets, seeds, parts):
    best, tuned = np.array([max(peers(n)["sources"]) for n in sets]), figures(peers, "tuned", sets)
    rows = [
        row("best single source", best, ".2f"),
        row("NMS", figures(peers, "nms", sets), ".2f"),
        row("WBF, defaults", figures(peers, "defaults", sets), ".2f"),
        row("WBF, tuned", tuned, ".2f"),
        ["images that it was tuned on", *figures(peers, "tuning images", sets)[0], ""],
    ]

    def choices(function):
        chosen = figures(function, "choice", sets, seeds).T
        return ["the guard chose", *(", ".join(dict.fromkeys(each)) for each in chosen), ""]

    if "ours" in parts:
        fused = figures(ours, "AP", sets, seeds)
        rows += [
            row("our plain average", figures(ours, "plain average", sets), ".2f"),
            row("`fuse`", fused, ".2f"),
            row("over tuned WBF", fused - tuned),
            row("over the best source", fused - best),
            row(f"the same, all cut at {CUT}", figures(ours, "gain when cut", sets, seeds)),
            choices(ours),
            row("`fit`, CPU seconds", figures(ours, "cpu_seconds", sets, seeds).mean(0), ".0f"),
        ]
    if "few" in parts:
        gains = figures(few, "AP", sets, seeds) - best
        title = f"fitted on {FEW_IMAGES} images, over the best source"
        rows += [row(title, gains), row("its worst seed", gains.min(axis=0)), choices(few)]
    print_markdown(f"Test AP, {seeds} seeds", ["", *sets, "mean"], rows)
    if "ours" in parts and "three-views" in sets:
        gains = fused[:, sets.index("three-views")] - peers("three-views")["sources"][0]
        print(f"\nThree views of YOLOv8n over its plain view: {spread(gains)}")


def print_speed(sets):
    package, many, one = (figures(speed, key, sets) for key in ("package", "many", "one"))
    rows = [
        row("`ensemble-boxes`", package, ",.0f"),
        row(f"`Rescorer.fuse`, {TIMED_IMAGES} images a call", many, ",.0f"),
        row("times the package's", many / package, ".1f"),
        row("`Rescorer.fuse`, one image a call", one, ",.0f"),
        row("times the package's", one / package, ".1f"),
    ]
    print_markdown("Images a second on one thread", ["", *sets, "mean"], rows)


def print_scale():
    def measured(sources, images, _):
        return json.loads(measure(["-m", "benchmarks.fusion_scale", sources, images]).output)

    rows = []
    for sources, images in SIZES:
        cost = remembered(f"fusion-scale/{sources}-{images}", partial(measured, sources, images))
        seconds = (f"{cost[key]:.2f}" for key in ("fit", "fuse"))
        rows.append([f"{sources} sources, {images:,} images", *seconds, f"{cost['megabytes']:.0f}"])
    header = ["", "fit, CPU seconds", "fuse, CPU seconds", "peak MB, over the libraries'"]
    print_markdown("Simulated detectors, two epochs", header, rows)


def main(seeds=3, sets=tuple(SETS), parts=PARTS):
    fits = [function for function in (ours, few) if function.__name__ in parts]
    if fits or "peers" in parts:
        jobs = [(fit, name, seed) for seed in range(seeds) for fit in fits for name in sets]
        share_out([(peers, name, 0) for name in sets] + jobs)
        print_accuracy(sets, seeds, parts)
    if "speed" in parts:
        print_speed(sets)
    if "scale" in parts:
        print_scale()


if __name__ == "__main__":
    main(**options(__doc__, SETS, PARTS))
