"""Gain against training images, and docs/learning.png: python -m benchmarks.learning

Each point is one network without the guard, at its last epoch. The test images stay the same.
"""

import argparse

import numpy as np

from benchmarks import charts
from benchmarks.experiments import WITH_CLASS_VECTORS, layout_data, real_data, trained_and_tested
from benchmarks.measuring import print_markdown, remembered, spread
from lightning_ctx.training.config import compose_config

MODELS = {"gated_mlp": charts.ORANGE, "relation": charts.BLUE}
LAYOUTS = 40_000  # of which 30,000 can be trained on
SIZES = dict.fromkeys(WITH_CLASS_VECTORS, (100, 300, 700, 1400))
SIZES["layouts"] = (100, 300, 1000, 3000, 10_000, 30_000)
MOST_IMAGES_SEEN = 30_000  # over all epochs: the larger sets get fewer than the default
MOST_IMAGES_REPEATED = 1400  # the larger sets get one seed
THESIS_GAIN = 0.6


def gain(data, model, images, seed):
    def run(_):
        epochs = min(compose_config(model)["recipe"]["epochs"], MOST_IMAGES_SEEN // images)
        overrides = layout_data(LAYOUTS) if data == "layouts" else real_data(data)
        overrides += [f"recipe.epochs={epochs}", f"seed={seed}"]
        figures, _ = trained_and_tested(model, overrides, images)
        return 100 * (figures["test/AP"] - figures["test_detector/AP"])

    return remembered(f"learning/{data}/{model}/{images}/{seed}", run)


def curve(data, model, seeds):
    """For each size, each seed's gain."""
    return [
        [gain(data, model, n, seed) for seed in range(seeds if n <= MOST_IMAGES_REPEATED else 1)]
        for n in SIZES[data]
    ]


def draw(curves):
    figure = charts.new_figure(11, 3.6)
    for axes, (data, sizes) in zip(figure.subplots(1, len(SIZES)), SIZES.items(), strict=True):
        for model, colour in MODELS.items():
            low, mean, high = (list(map(f, curves[data][model])) for f in (min, np.mean, max))
            axes.plot(sizes, mean, "o-", color=colour, label=model)
            axes.fill_between(sizes, low, high, color=colour, alpha=0.2, linewidth=0)
        axes.axhline(0, color=charts.INK, linewidth=0.8)
        axes.axhline(THESIS_GAIN, color=charts.SOFT, linestyle=":", label="the thesis, 118k images")
        axes.set(xscale="log", xlabel="training images")
        axes.set_xticks(sizes, [f"{size:,}" for size in sizes])
        axes.minorticks_off()
        charts.style(axes, "COCO's layouts, SIMULATED detector" if data == "layouts" else data)
    figure.axes[0].set_ylabel("change in test AP")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3)
    charts.save(figure, "learning.png")


def main(seeds=3):
    curves = {data: {model: curve(data, model, seeds) for model in MODELS} for data in SIZES}
    for data, sizes in SIZES.items():
        rows = [[f"`{model}`", *map(spread, points)] for model, points in curves[data].items()]
        print_markdown(f"Change in test AP: {data}", ["images", *map("{:,}".format, sizes)], rows)
    draw(curves)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    main(**vars(parser.parse_args()))
