"""`fit` on video: frames without labels give context, and few videos are cut into stretches."""

from dataclasses import dataclass, replace

from lightning_ctx.core.detections import Annotations, Array, Detections
from lightning_ctx.fit.inputs import Inputs
from lightning_ctx.linking.continuity import video_for
from lightning_ctx.linking.frames import Video, link_frames
from lightning_ctx.linking.labelled_frames import labelled_frames


@dataclass(frozen=True)
class VideoInputs(Inputs):
    all_frames: Detections
    labelled: Array  # the place of each of the annotations' images among all frames
    video: Video
    stretched: bool  # the annotations' groups are stretches of videos

    def rows(self, cut: float) -> Detections:
        linked = link_frames(self.all_frames.take(self.all_frames.reaching(cut)), self.video)
        return replace(linked.on_images(self.labelled), images=self.annotations.images)


def video_inputs(annotations: Annotations, all_frames: Detections, live: bool) -> VideoInputs:
    """The annotations are on the labelled frames, whose ids are among those of `all_frames`."""
    annotations, labelled, stretched = labelled_frames(annotations, all_frames.images)
    detector = replace(all_frames.on_images(labelled), images=annotations.images)
    video = video_for(all_frames, live)
    return VideoInputs(annotations, detector, all_frames, labelled, video, stretched)
