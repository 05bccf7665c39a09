"""What the guard works on: the rows that a network is given, and the rows that it has to beat."""

from dataclasses import dataclass

from lightning_ctx.core.detections import Annotations, Detections


@dataclass(frozen=True)
class Inputs:
    """Of one detector, on stills. Fusion and video differ only in how rows are linked."""

    annotations: Annotations
    detector: Detections  # what the user has today, on the annotations' images

    def rows(self, cut: float) -> Detections:
        """What the network is given once the detector's output has been cut at this score."""
        return self.detector_at(cut)

    def detector_at(self, cut: float) -> Detections:
        return self.detector.take(self.detector.reaching(cut))
