"""Every experiment on the synthetic scenes, and the four probes: python -m benchmarks.synthetic

Seed 0 is the plain command, timed with its start-up, W&B log and report.
"""

import argparse
from functools import cache

from benchmarks.experiments import change, experiment, read_run
from benchmarks.measuring import cli, print_markdown, remembered, spread
from lightning_ctx import Rescorer
from lightning_ctx.probes.cases import PROBES
from lightning_ctx.probes.scoring import build_probe_set, evaluate_probe
from lightning_ctx.training.config import experiment_names

PAIRS = 500  # as in `lightning-ctx probe`
OURS = ("no_context", "relation")
THESIS = ("mlp", "gated_mlp", "pairwise_mlp")
HEATMAPS = ("heatmap_fcn", "ablation_present_classes")
REPEATED = (*THESIS, "heatmap_fcn", *OURS)  # the others get one seed
LINKED = ("fusion", "video")  # they run on other data
NAMES = tuple(name for name in dict.fromkeys((*THESIS, *experiment_names())) if name not in LINKED)


def run(name, seed):
    def command(folder):
        timed = cli("run", f"experiment={name}", f"out='{folder / 'run'}'")
        return read_run(folder / "run") | {"cpu_seconds": timed.cpu_seconds}

    label = f"synthetic/{name}/{seed}"
    return experiment(label, name, f"seed={seed}") if seed else remembered(label, command)


@cache
def exams():
    return {name: build_probe_set(probe, PAIRS, seed=0) for name, probe in PROBES.items()}


def probed(name, seed):
    def sit(_):
        rescorer = Rescorer.load(run(name, seed)["model"])
        return {probe: evaluate_probe(rescorer, exam).auc for probe, exam in exams().items()}

    return remembered(f"synthetic/{name}/{seed}/probes", sit)


def main(seeds=3, names=NAMES):
    chosen = {name: range(seeds if name in REPEATED else 1) for name in names}
    runs = {name: [run(name, seed) for seed in chosen[name]] for name in names}

    rows = [
        [
            f"`{name}`" + " (upper bound)" * some[0]["upper_bound"],
            len(some),
            f"{100 * some[0]['baseline']['AP']:.2f}",
            *(spread([change(each, figure) for each in some]) for figure in ("AP", "AP50")),
            f"{min(change(each, 'AP') for each in some):+.2f}",
            f"{some[0]['cpu_seconds']:.0f}",
        ]
        for name, some in runs.items()
    ]
    header = ["experiment", "seeds", "detector AP", "AP", "AP50", "worst AP", "CPU seconds"]
    print_markdown("Change on the test scenes, simulated detections", header, rows)

    scorings = ("baseline", "input_maps", "rescored")
    rows = [
        [
            f"`{name}`",
            *(spread([100 * each[kind]["VOC_mAP"] for each in some], ".1f") for kind in scorings),
            spread([change(each, "VOC_mAP", against="input_maps") for each in some], "+.1f"),
        ]
        for name, some in runs.items()
        if name in HEATMAPS
    ]
    header = ["", "detector", "input maps", "output maps", "output over input"]
    print_markdown("VOC-style mAP of the contextual score", header, rows)

    rows = []
    for name in (name for name in (*REPEATED, *HEATMAPS[1:], "recurrent") if name in names):
        found = [probed(name, seed) for seed in chosen[name]]
        aucs = ([each[probe] for each in found] for probe in PROBES)
        ends = (dict.fromkeys(f"{end(values):.2f}" for end in (min, max)) for values in aucs)
        rows.append([f"`{name}`", *map(" to ".join, ends)])
    print_markdown("Probe AUC, lowest to highest seed", ["", *map("`{}`".format, PROBES)], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--names", nargs="+", default=NAMES, choices=NAMES)
    main(**vars(parser.parse_args()))
