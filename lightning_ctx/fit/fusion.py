"""`fit` on several sources: tune their plain average, then guard a network on top of it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from lightning_ctx.core.detections import Annotations, Detections
from lightning_ctx.fit.inputs import Inputs
from lightning_ctx.linking.sources import Fusion, link_sources
from lightning_ctx.linking.tuning import best_average
from lightning_ctx.metrics.bootstrap import average_precision


@dataclass(frozen=True)
class FusionInputs(Inputs):
    """`detector` is the best source."""

    sources: Sequence[Detections]
    fusion: Fusion

    def rows(self, cut: float) -> Detections:
        return link_sources([rows.take(rows.reaching(cut)) for rows in self.sources], self.fusion)


def tuned_fusion(
    annotations: Annotations, sources: Sequence[Detections], names: Sequence[str]
) -> FusionInputs:
    fusion = best_average(annotations, sources, names)
    return FusionInputs(annotations, sources[fusion.best], sources, fusion)


@dataclass(frozen=True)
class Contribution:
    name: str
    ap: float  # alone
    adds: float  # the plain average's AP with this source, less its AP without


def contributions(inputs: FusionInputs) -> tuple[Contribution, ...]:
    annotations, fusion = inputs.annotations, inputs.fusion

    def ap_without(left_out: int | None) -> float:
        sources = tuple(
            replace(source, weight=0.0) if slot == left_out else source
            for slot, source in enumerate(fusion.sources)
        )
        linked = link_sources(inputs.sources, replace(fusion, sources=sources))
        return average_precision(annotations, linked, limit=None)

    with_all = ap_without(None)
    return tuple(
        Contribution(
            source.name,
            average_precision(annotations, rows, limit=None),
            with_all - ap_without(slot),
        )
        for slot, (source, rows) in enumerate(zip(fusion.sources, inputs.sources, strict=True))
    )
