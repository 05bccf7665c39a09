"""What fusion costs on simulated detectors: python -m benchmarks.fusion_scale SOURCES IMAGES"""

import json
import resource
import sys
import time
from dataclasses import replace

import numpy as np

from benchmarks.fusion_video import fit_config
from lightning_ctx.fit.guard import fit_fusion
from lightning_ctx.rescoring.card import Blend
from lightning_ctx.rescoring.torch_model import TorchModel
from lightning_ctx.synthetic.detector import SimulatedDetector
from lightning_ctx.synthetic.scenes import make_scenes


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main(count, images):
    config, libraries = fit_config("fusion", 0, "recipe.epochs=2"), peak_megabytes()
    scenes = make_scenes(images, seed=0)
    sources = [SimulatedDetector(seed=seed).detect(scenes) for seed in range(count)]
    start = time.process_time()
    card, network, *_ = fit_fusion(config, scenes, sources, [str(seed) for seed in range(count)])
    fitted = time.process_time()
    # The network is timed whatever the guard made of so short a training.
    card = replace(card, moved_blend=Blend.uncalibrated(np.ones(len(card.classes))))
    TorchModel(card, network).fuse(sources)
    seconds = {"fit": fitted - start, "fuse": time.process_time() - fitted}
    print(json.dumps(seconds | {"megabytes": peak_megabytes() - libraries}))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
