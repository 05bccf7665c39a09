"""The papers' models on COCO's layouts and on the real sets: python -m benchmarks.thesis_tables"""

import argparse

from benchmarks.experiments import change, experiment, layout_data, real_data
from benchmarks.fusion_video import row
from benchmarks.measuring import print_markdown
from benchmarks.sets import RECENT_YOLO, SETS

THESIS = {  # AP, AP50 and moLRP in its tables 4.1 to 4.6
    "detector": (34.7, 53.7, 71.06),
    "mlp": (35.1, 55.3, 70.52),
    "gated_mlp": (35.3, 55.5, 70.39),
    "oracle_context": (36.6, 58.1, None),
    "ablation_spatial": (35.1, 55.2, None),
    "ablation_scale": (35.0, 55.1, None),
    "ablation_binary_ce": (35.0, 55.2, None),
    "ablation_single_fc": (35.0, 55.1, None),
    "ablation_mu_sigma": (35.1, 55.2, None),
    "pairwise_mlp": (34.8, 54.9, 70.86),
}
FIGURES = ("AP", "AP50", "moLRP")
FURTHER = ("AP75", "APs", "APm", "APl")
ON_REAL_SETS = ("mlp", "gated_mlp", "pairwise_mlp")
REAL_SETS = (*SETS, RECENT_YOLO)
HEATMAP_SETS = ("voc2007/ncnn", "voc0712/yolox", "kitti/frustum", "coco/detr")
FEW_CLASSES = "[person,car,chair,bottle,cup]"


def on_layouts(name, images):
    return experiment(f"layouts-{images}/{name}", name, *layout_data(images), "recipe.epochs=1")


def layout_table(names, images):
    runs = {name: on_layouts(name, images) for name in names}
    first, theirs = runs[names[0]], THESIS["detector"]
    ours = [f"{100 * first['baseline'][figure]:.2f}" for figure in FIGURES + FURTHER]
    rows = [["detector", *ours, *theirs]]
    for name, run in runs.items():
        published = (
            "" if new is None else f"{new - old:+.{digits}f}"
            for new, old, digits in zip(THESIS[name], theirs, (1, 1, 2), strict=True)
        )
        title = f"`{name}`" + " (upper bound)" * run["upper_bound"]
        rows.append([title, *(f"{change(run, f):+.2f}" for f in FIGURES + FURTHER), *published])
    header = ["", *FIGURES, *FURTHER, *(f"thesis {figure}" for figure in FIGURES)]
    title = f"SIMULATED detections on {images:,} layouts, {first['test_images']:,} of them for test"
    print_markdown(title, header, rows)


def on_real_set(name, real_set, only_classes="null", seed=0):
    overrides = [*real_data(real_set), f"data.only_classes={only_classes}", f"seed={seed}"]
    part = "" if only_classes == "null" else "-few-classes"
    return experiment(f"papers{part}/{real_set}/{name}/{seed}", name, *overrides)


def real_table(seeds):
    rows = []
    for name in ON_REAL_SETS:
        its_seeds = range(seeds if name == "gated_mlp" else 1)
        changes = [
            [change(on_real_set(name, real_set, seed=seed), "AP") for real_set in REAL_SETS]
            for seed in its_seeds
        ]
        rows.append(row(f"`{name}`", changes))
    header = ["", *(real_set.split("/")[1] for real_set in REAL_SETS), "mean"]
    print_markdown("Change in test AP on the real sets, without the guard", header, rows)


def heatmap_table():
    runs = {real_set: on_real_set("heatmap_fcn", real_set) for real_set in HEATMAP_SETS}
    runs[f"coco/detr, {FEW_CLASSES}"] = on_real_set("heatmap_fcn", "coco/detr", FEW_CLASSES)
    scorings = ("baseline", "input_maps", "rescored")
    rows = [
        [
            title,
            *(f"{100 * run[scoring]['VOC_mAP']:.1f}" for scoring in scorings),
            f"{change(run, 'AP'):+.2f}",
        ]
        for title, run in runs.items()
    ]
    header = ["", "detector", "input maps", "output maps", "change in COCO AP"]
    print_markdown("`heatmap_fcn` on the real sets, VOC-style mAP", header, rows)


def main(images=40_000, pairwise_images=8_000, seeds=3):
    layout_table([name for name in THESIS if name not in ("detector", "pairwise_mlp")], images)
    layout_table(["pairwise_mlp", "gated_mlp"], pairwise_images)
    real_table(seeds)
    heatmap_table()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=40_000, help="COCO has 117,266")
    parser.add_argument("--pairwise-images", type=int, default=8_000)
    parser.add_argument("--seeds", type=int, default=3, help="of `gated_mlp` on the real sets")
    main(**vars(parser.parse_args()))
