"""Video on six real sets: python -m benchmarks.video [--seeds 3] [--sets] [--parts]

The smoother, and ours with gaps filled and live, are scored by pycocotools. The other rows use the
default evaluator, which the tests hold equal to it. Several processes of this command share the
work. ByteTrack needs the `trackers` package, here or in $LIGHTNING_CTX_TRACKERS_PYTHON.
"""

import time
from dataclasses import replace
from functools import cache, partial

import numpy as np

from benchmarks import video_peers
from benchmarks.fusion_video import (
    REFERENCE,
    ap,
    figures,
    fit_config,
    options,
    row,
    save_fitted,
    share_out,
)
from benchmarks.measuring import print_markdown, remembered
from benchmarks.sets import data_file
from lightning_ctx import Rescorer, formats

SETS = (
    "mot17/frcnn",
    "mot17/dpm",
    "kitti-car/yolov3",
    "kitti-car/rrc",
    "kitti-3class/pointrcnn",
    "dancetrack/yolox_x",
)
PARTS = ("peers", "recorded", "live", "sparse", "frame_alone")
LABELLED_EVERY, SLOWER_RATES = 10, (5, 10)
HARMS = ("shuffled frames", *(f"every {step}th frame" for step in SLOWER_RATES))


@cache
def frames(name, split):
    """A set's annotations and detections, whose images have their place in their video."""
    stems = f"{name.partition('/')[0]}/annotations", name
    return formats.read_video(*(data_file(f"video/{stem}.{split}.json.gz") for stem in stems))


def smoothing(name, seed=0):
    return video_peers.smoothing(name, partial(frames, name))


def bytetrack(name, seed=0):
    return video_peers.bytetrack(name, partial(frames, name))


def recorded(name, seed):
    return remembered(f"video/{name}/{seed}", partial(_fitted, name, seed, False))


def live(name, seed):
    return remembered(f"video-live/{name}/{seed}", partial(_fitted, name, seed, True))


def sparse(name, seed):
    def run(folder):
        annotations, rows = frames(name, "fit")
        labelled = np.flatnonzero(annotations.images.frames % LABELLED_EVERY == 0)
        model, facts = _model(folder, seed, annotations.on_images(labelled), rows, False)
        return facts | {"gaps filled": _gain(model, *frames(name, "test"))}

    return remembered(f"video-sparse/{name}/{seed}", run)


def frame_alone(name, seed=0):
    def run(folder):
        from lightning_ctx.fit.guard import fit_guarded

        model = save_fitted(folder, fit_guarded(fit_config("relation", seed), *frames(name, "fit")))
        annotations, rows = frames(name, "test")
        after = Rescorer.load(model).rescore(rows, refine_boxes=True)
        return {"boxes": ap(annotations, after) - ap(annotations, rows), "model": model}

    return remembered(f"video-frame-alone/{name}/{seed}", run)


def _model(folder, seed, annotations, rows, is_live):
    from lightning_ctx.fit.guard import fit_video
    from lightning_ctx.rescoring.torch_model import TorchModel

    start = time.process_time()
    fitted = fit_video(fit_config("video", seed), annotations, rows, is_live)
    facts = {"cpu_seconds": time.process_time() - start, "model": save_fitted(folder, fitted)}
    return TorchModel(fitted.card, fitted.network), facts


def _fitted(name, seed, is_live, folder):
    model, result = _model(folder, seed, *frames(name, "fit"), is_live)
    annotations, rows = frames(name, "test")
    before, after = smoothing(name)["detector"], model.rescore_video(rows, True, fill_gaps=True)
    result["gaps filled"] = ap(annotations, after, REFERENCE) - before
    if not is_live:
        result["scores"] = ap(annotations, model.rescore_video(rows)) - before
        result["boxes"] = ap(annotations, after.take(slice(len(rows)))) - before
    harmed = [_shuffled(annotations, rows), *(_slower(annotations, rows, n) for n in SLOWER_RATES)]
    return result | {harm: _gain(model, *data) for harm, data in zip(HARMS, harmed, strict=True)}


def _gain(model, annotations, rows):
    return ap(annotations, model.rescore_video(rows, True, fill_gaps=True)) - ap(annotations, rows)


def _shuffled(annotations, rows):
    """All videos' frames as one video, in a random order."""
    order = np.random.default_rng(0).permutation(len(rows.images))
    return annotations, replace(rows, images=replace(rows.images, groups=0 * order, frames=order))


def _slower(annotations, rows, step):
    """Every `step`th frame, numbered as if they were consecutive."""
    kept = np.flatnonzero(rows.images.frames % step == 0)
    rows = rows.on_images(kept)
    images = replace(rows.images, frames=rows.images.frames // step)
    return annotations.on_images(kept), replace(rows, images=images)


def print_gains(sets, seeds, parts):
    rows = [
        row("the detector's AP", figures(smoothing, "detector", sets), ".2f"),
        row("smoothing along tracks, tuned", figures(smoothing, "gain", sets)),
    ]
    if video_peers.trackers_version():
        rows.append(row("ByteTrack's kept boxes, tuned", figures(bytetrack, "gain", sets)))
    else:
        rows.append(["ByteTrack: not run", *[""] * (len(sets) + 1)])
    if "frame_alone" in parts:
        rows.append(row("the frame alone, one seed", figures(frame_alone, "boxes", sets)))
    ours = [
        ("`--video`, scores", recorded, "scores"),
        ("with `--refine-boxes`", recorded, "boxes"),
        ("and `--fill-gaps`", recorded, "gaps filled"),
        (f"the same, labels on every {LABELLED_EVERY}th frame", sparse, "gaps filled"),
        ("`--live`, with boxes", live, "gaps filled"),
        *((f"`--video` on {harm}", recorded, harm) for harm in HARMS),
        *((f"`--live` on {harm}", live, harm) for harm in HARMS),
    ]
    for title, function, key in ours:
        if function.__name__ in parts:
            rows.append(row(title, figures(function, key, sets, seeds)))
    if "recorded" in parts:
        seconds = figures(recorded, "cpu_seconds", sets, seeds).mean(axis=0)
        rows.append(row("`fit --video`, CPU seconds", seconds, ".0f"))
    print_markdown(f"Change in test AP, {seeds} seeds", ["", *sets, "mean"], rows)


def main(seeds=3, sets=SETS, parts=PARTS):
    fits = [function for function in (recorded, live, sparse) if function.__name__ in parts]
    once = [smoothing, bytetrack] if video_peers.trackers_version() else [smoothing]
    jobs = [(peer, name, 0) for peer in once for name in sets]
    jobs += [(fit, name, seed) for seed in range(seeds) for fit in fits for name in sets]
    if "frame_alone" in parts:
        jobs += [(frame_alone, name, 0) for name in sets]
    share_out(jobs)
    print_gains(sets, seeds, parts)


if __name__ == "__main__":
    main(**options(__doc__, SETS, PARTS))
