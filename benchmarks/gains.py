"""`fit` on every real set, and the README's chart, docs/gains.png: python -m benchmarks.gains

Each model is fitted on a set's `fit` files with the default settings, and measured on its `test`.
Several processes of this command share the work.
"""

import argparse

import numpy as np

from benchmarks import charts, fusion, peers, video
from benchmarks.accuracy import simple_peer
from benchmarks.fusion_video import figures, share_out
from benchmarks.guard import measured
from benchmarks.measuring import print_markdown, spread
from benchmarks.sets import FIELD_SETS, RECENT_YOLO, SETS

OUTLIER = "field/chest-xray/run2"  # its gain would swamp the mean of the others
GROUPS = {
    "the field sets but chest-xray": [name for name in FIELD_SETS if name != OUTLIER],
    "the six first sets": list(SETS),
}
ALL_SETS = (*FIELD_SETS, RECENT_YOLO, *SETS)
KEYS = ("scores whole", "boxes whole", "scores cut", "claimed")


def trees(name, seed):
    return simple_peer(peers.boosted_trees, name, seed)


def table_row(title, images, sets, seeds):
    by_seed = {key: figures(measured, key, sets, seeds).mean(axis=1) for key in KEYS}
    cells = [spread(by_seed[key] if "whole" in key else [by_seed[key].mean()]) for key in KEYS]
    return [title, images, *cells, f"{figures(trees, 'scores whole', sets).mean():+.2f}"]


def print_table(seeds):
    rows = [table_row(name, f"{measured(name, 0)['images']:,}", [name], seeds) for name in ALL_SETS]
    rows += [table_row(f"**{title}**", "", sets, seeds) for title, sets in GROUPS.items()]
    header = ["", "images", "`fit`", "with boxes", "input cut at 0.25", "held out", "boosted trees"]
    print_markdown(f"Change in test AP, {seeds} seeds", header, rows)
    worst = min(figures(measured, key, ALL_SETS, seeds).min() for key in KEYS[:2])
    print(f"\nThe worst of any set and seed, with or without boxes: {worst:+.2f}")


def draw_panel(axes, title, names, bars):
    """`bars` has a dark series and then a pale one, each by its title."""
    places = np.arange(len(names))
    for offset, colour, (label, gains) in zip(
        (-0.2, 0.2), (charts.BLUE, charts.PALE_BLUE), bars.items(), strict=True
    ):
        axes.barh(places + offset, gains, height=0.4, color=colour, label=label)
        for place, gain in zip(places + offset, gains, strict=True):
            right = max(gain, 0) + 0.1  # of the bar, or of the axis for a loss
            axes.text(right, place, f"{gain:+.2f}", va="center", fontsize=7, color=charts.SOFT)
    axes.set_yticks(places, names)
    axes.set(ylim=(len(names) - 0.4, -0.6), xlim=(min(0, *map(min, bars.values())), 11))
    axes.legend(loc="upper right", fontsize=9, frameon=False)
    charts.style(axes, title)


def draw(seeds):
    def mean(function, key, sets):
        return figures(function, key, sets, seeds).mean(axis=0)

    figure = charts.new_figure(11, 6.4)
    panels = figure.subplot_mosaic([["one", "several"], ["one", "video"]], height_ratios=(3, 2))
    sets = sorted(ALL_SETS, key=lambda name: measured(name, 0)["images"])
    names = [f"{name.removeprefix('field/')} ({measured(name, 0)['images']:,})" for name in sets]
    bars = {"scores": KEYS[0], "with boxes": KEYS[1]}
    bars = {label: mean(measured, key, sets) for label, key in bars.items()}
    draw_panel(panels["one"], "One detector (images to fit on)", names, bars)

    best = np.array([max(fusion.peers(name)["sources"]) for name in fusion.SETS])
    bars = {
        "fuse": mean(fusion.ours, "AP", fusion.SETS) - best,
        "tuned WBF": figures(fusion.peers, "tuned", fusion.SETS)[0] - best,
    }
    draw_panel(panels["several"], "Several, over the best one", list(fusion.SETS), bars)

    bars = {"recorded": video.recorded, "live": video.live}
    bars = {label: mean(function, "gaps filled", video.SETS) for label, function in bars.items()}
    draw_panel(panels["video"], "Video, with boxes", video.SETS, bars)
    figure.supxlabel(f"Change in test AP on real detections, mean of {seeds} seeds", fontsize=10)
    charts.save(figure, "gains.png")


def main(seeds=3):
    share_out([(measured, name, seed) for seed in range(seeds) for name in ALL_SETS])
    print_table(seeds)
    draw(seeds)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    main(**vars(parser.parse_args()))
