"""The heatmap paper's loss, and its baseline: the contextual score on the input maps."""

from dataclasses import dataclass

from torch import Tensor
from torch.nn import functional

from lightning_ctx.batch import Batch, Targets
from lightning_ctx.core.run_files import INPUT_MAPS
from lightning_ctx.core.settings import Settings
from lightning_ctx.modules.base import RescoringModule
from lightning_ctx.networks.base import Prediction
from lightning_ctx.networks.heatmap import HeatmapFcn, Heatmaps, Spots


@dataclass(frozen=True)
class HeatmapLoss(Settings):
    absent_classes: bool  # whether a class with no object in the image counts


class HeatmapModule(RescoringModule, key="heatmap"):
    loss_settings = HeatmapLoss
    network: HeatmapFcn

    def target_maps(self, batch: Batch, targets: Targets) -> Tensor:
        """(B, C, G, G): 1 on each object's rectangle."""
        labels = targets.object_labels
        spots = Spots.of(targets.objects, labels.clamp_min(0), batch.sizes, self.network.grid)
        return spots.paint(spots.rectangles(), labels >= 0, self.network.classes).clamp_(max=1)

    def loss(self, output: Heatmaps, batch: Batch, targets: Targets) -> Tensor:
        goal = self.target_maps(batch, targets)
        cells = functional.binary_cross_entropy_with_logits(output.logits, goal, reduction="none")
        counted = batch.mask[:, :1]  # an image of nothing but padding stands in for no image
        if not self.hparams["loss"]["absent_classes"]:
            counted = counted & (goal.amax((2, 3)) > 0)
        return (cells.sum((2, 3)) * counted).sum()

    def scorings(self, output: Heatmaps, batch: Batch) -> dict[str, Prediction]:
        on_inputs = Prediction(self.network.spots(batch).means(output.inputs))
        return super().scorings(output, batch) | {INPUT_MAPS.key: on_inputs}
