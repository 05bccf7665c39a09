"""Why a closer fit to the thesis's labels can lower AP: python -m benchmarks.duplicates

The labels call a duplicate right, and AP calls it wrong. So each change in AP is given twice: as it
is, and with the duplicates taken out of both sides, which only the true labels allow.
"""

import argparse

from benchmarks.experiments import layout_data, real_data, trained_and_tested
from benchmarks.measuring import print_markdown, remembered, spread
from benchmarks.sets import RECENT_YOLO
from lightning_ctx.core.run_files import BASELINE, RESCORED
from lightning_ctx.metrics.bootstrap import average_precision
from lightning_ctx.metrics.error_types import DUPLICATE, analyse_errors

LAYOUTS = 16_000  # of which 10,880 are trained on
FORMS = {
    "plain": ["model.network.layers=plain", "recipe.anchor=0", "recipe.learning_rate=1e-3"],
    "no anchor": ["recipe.anchor=0"],
    "default": [],
}
ON_LAYOUTS = ("mlp", "ablation_spatial", "ablation_scale")
SURE = 0.5


def measured(data, name, form, seed):
    def run(_):
        on_layouts = [*layout_data(LAYOUTS), "recipe.epochs=1"]
        overrides = on_layouts if data == "layouts" else real_data(data)
        figures, evaluator = trained_and_tested(name, [*overrides, *FORMS[form], f"seed={seed}"])
        truth, without, sure = evaluator.split.annotations, [], []
        for scoring in (BASELINE, RESCORED):
            rows = evaluator.detections[scoring.key]
            duplicate = analyse_errors(truth, rows).kind == DUPLICATE
            without.append(average_precision(truth, rows.take(~duplicate)))
            sure.append((duplicate & (rows.scores >= SURE)).sum() / len(truth.images))
        return {
            "loss": figures["test/loss"],
            "AP": 100 * (figures["test/AP"] - figures["test_detector/AP"]),
            "without": 100 * (without[1] - without[0]),
            "sure before": sure[0],
            "sure": sure[1],
        }

    return remembered(f"duplicates/{data}/{name}/{form}/{seed}", run)


def table_row(data, name, form, seeds):
    runs = [measured(data, name, form, seed) for seed in range(seeds)]
    forms = {"loss": ".3f", "sure before": ".2f", "sure": ".2f", "AP": "+.2f", "without": "+.2f"}
    cells = (spread([run[key] for run in runs], form) for key, form in forms.items())
    return [f"{data}, `{name}`, {form}", *cells]


def main(seeds=3):
    cases = [("layouts", name, form) for form in ("plain", "default") for name in ON_LAYOUTS]
    cases += [(RECENT_YOLO, "gated_mlp", form) for form in FORMS]
    header = ["", "test loss", f"duplicates an image over {SURE}: before", "after"]
    header += ["change in AP", "without duplicates"]
    print_markdown(f"{seeds} seeds", header, [table_row(*case, seeds) for case in cases])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    main(**vars(parser.parse_args()))
