"""The commands beside their peers, on the six first sets: python -m benchmarks.accuracy

`relation` goes through the `fit` and `rescore` commands and is scored by pycocotools. The other
rows use the default evaluator, which the tests hold equal to it.
"""

import argparse
from functools import cache, partial

import numpy as np

from benchmarks import peers
from benchmarks.measuring import cli, print_markdown, remembered, spread
from benchmarks.sets import SETS, files
from lightning_ctx import Rescorer, formats
from lightning_ctx.fit.guard import fit_guarded
from lightning_ctx.fit.options import Goals
from lightning_ctx.metrics.summary import evaluate
from lightning_ctx.rescoring.torch_model import TorchModel
from lightning_ctx.training.config import compose_config

CUT = 0.25
HEADER = ["", *(name.split("/")[1] for name in SETS), "mean"]


@cache
def pair(name, split):
    return formats.read_pair(*files(name, split))


def gain(name, after, before=None, backend="hotcoco"):
    annotations, detections = pair(name, "test")
    old = evaluate(annotations, detections if before is None else before).figures["AP"]
    return 100 * (evaluate(annotations, after, backend).figures["AP"] - old)


def gains(name, rescorer):
    """With and without moved boxes, on the whole test file and on one cut at 0.25."""
    whole = pair(name, "test")[1]
    return {
        f"{form} {part}": gain(name, rescorer.rescore(rows, form == "boxes"), rows)
        for form in ("scores", "boxes")
        for part, rows in (("whole", whole), ("cut", whole.take(whole.scores >= CUT)))
    }


def through_commands(name, seed):
    def run(folder):
        annotations, detections = files(name, "fit")
        paths = ["--annotations", annotations, "--detections", detections]
        fit = cli("fit", *paths, "--out", folder / "model", "--seed", seed)
        result = gains(name, Rescorer.load(folder / "model"))
        result |= {"model": str(folder / "model"), "seconds": fit.seconds}
        result |= {"cpu_seconds": fit.cpu_seconds, "megabytes": fit.megabytes}

        (images, detections), truth = files(name, "test"), pair(name, "test")[0]
        for form, options in (("scores", []), ("boxes", ["--refine-boxes"])):
            out = folder / "rescored.json"
            cli("rescore", folder / "model", detections, "--images", images, "--out", out, *options)
            after = formats.read_detections(out, truth)
            out.unlink()
            result[f"{form} whole"] = gain(name, after, backend="pycocotools")
        return result

    return remembered(f"relation/{name}/{seed}", run)


def fit(annotations, detections, seed, goals=None):
    """What `fit` finds, and its model."""
    config = compose_config("relation", ["data=files", f"seed={seed}"])
    fitted = fit_guarded(config, annotations, detections, goals)
    return fitted, TorchModel(fitted.card, fitted.network)


def calibration(name, seed):
    def run(folder):
        _, model = fit(*pair(name, "fit"), seed, goals=Goals(calibrated=True))
        truth, rows = pair(name, "test")
        sides = {
            "detector": rows,
            "scores": model.rescore(rows),
            "boxes": model.rescore(rows, True),
        }
        return {key: 100 * evaluate(truth, side).figures["LaECE"] for key, side in sides.items()}

    return remembered(f"calibrated/{name}/{seed}", run)


def simple_peer(method, name, seed):
    def run(folder):
        after = method(*pair(name, "fit"), pair(name, "test")[1], seed)
        return {"scores whole": gain(name, after)}

    return remembered(f"{method.__name__}/{name}/{seed}", run)


def recurrent(name, seed):
    model = peers.trained_recurrent(name, seed)["model"]
    return remembered(f"recurrent/{name}/{seed}", lambda _: gains(name, Rescorer.load(model)))


def row(title, method, key, seeds, form="+.2f", deviation=True):
    """Each set's mean over seeds with its standard deviation, then the same for the sets' mean."""
    values = np.array([[method(name, seed)[key] for name in SETS] for seed in range(seeds)])
    columns = np.column_stack([values, values.mean(axis=1)]).T
    return [title, *(spread(c if deviation else [c.mean()], form) for c in columns)]


def main(seeds=1):
    rows = [
        row("`fit` and `rescore`", through_commands, "scores whole", seeds),
        row("with `--refine-boxes`", through_commands, "boxes whole", seeds),
        row("Soft-NMS", partial(simple_peer, peers.soft_nms), "scores whole", 1),
        row("calibration", partial(simple_peer, peers.per_class_calibration), "scores whole", 1),
        row("`recurrent`", recurrent, "scores whole", seeds),
    ]
    print_markdown(f"Change in test AP, {seeds} seed(s)", HEADER, rows)

    rows = [
        row("LaECE of the detector", calibration, "detector", 1, ".2f"),
        row("LaECE with `--calibrated`", calibration, "scores", 1, ".2f"),
        row("the same, with boxes", calibration, "boxes", 1, ".2f"),
    ]
    print_markdown("Calibration", HEADER, rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=1)
    main(**vars(parser.parse_args()))
