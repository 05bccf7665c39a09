"""`lightning-ctx probe`: which rules of the synthetic scenes a saved model has learned."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from lightning_ctx.core.errors import InputError, say
from lightning_ctx.core.outputs import write_atomic


def probe(
    model: Annotated[Path, Argument(help="A saved model, trained on the synthetic scenes.")],
    out: Annotated[Path, Option(help="The folder for the plots and probes.json.")] = Path("probes"),
    pairs: Annotated[int, Option(min=1, help="Pairs of cases for each probe.")] = 500,
    seed: Annotated[int, Option(min=0)] = 0,
) -> None:
    """Test a model on the scenes' rules: place, person beside car, size at depth, co-occurrence.

    Each probe gives the AUC of right against wrong cases of equal detector score, and a plot.
    """
    if out.resolve().is_relative_to(model.resolve()):
        raise InputError(f"{out}: a model's folder holds only the model; choose another --out")

    from lightning_ctx.probes.cases import PROBES
    from lightning_ctx.probes.plots import plot_png
    from lightning_ctx.probes.scoring import PASS_MARK, build_probe_set, evaluate_probe
    from lightning_ctx.rescoring.rescorer import Rescorer

    rescorer, figures = Rescorer.load(model), {}
    for name, kind in PROBES.items():
        outcome = evaluate_probe(rescorer, build_probe_set(kind, pairs, seed))
        write_atomic(out / f"{name}.png", plot_png(kind, outcome))
        figures[name] = {"AUC": outcome.auc, "passed": outcome.passed, "pairs": pairs}
        print(f"{name:15} AUC {outcome.auc:.3f}  {'pass' if outcome.passed else 'FAIL'}")
    write_atomic(out / "probes.json", json.dumps(figures, indent=2))
    say(f"A probe passes at AUC {PASS_MARK}; the detector has 0.5. Plots: {out}")
