"""Run a Hugging Face detector over a folder of images, keeping each box's full class vector."""

from lightning_ctx.detect.detector import Detector, Settings
from lightning_ctx.detect.folder import detect_folder
from lightning_ctx.rescoring.views import View

__all__ = ["Detector", "Settings", "View", "detect_folder"]
