"""From a folder of images to an archive, loading the next images while the model runs."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from pathlib import Path

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from lightning_ctx.core.detections import Images
from lightning_ctx.core.errors import InputError, say
from lightning_ctx.core.outputs import check_writable
from lightning_ctx.detect.detector import Detector, Inputs, Rows, Settings
from lightning_ctx.detect.parts import Parts, gathered, plan_parts, read_part, write_part
from lightning_ctx.formats import write_archive
from lightning_ctx.rescoring.views import folder_images


def detect_folder(
    folder: Path, model: str, out: Path, settings: Settings, batch_size: int, device: str | None
) -> None:
    """Write an archive for every image under `folder`, resuming from parts saved beside `out`."""
    if out.suffix.lower() != ".npz":
        raise InputError(f"{out}: the output is an archive, so name an .npz file")
    check_writable(out)
    images = folder_images(folder)
    detector = Detector(model, settings, device)

    store = out.with_name(f".{out.name}.parts")
    parts = plan_parts(store, folder, images, detector.fingerprint(), batch_size)
    _run_missing(detector, folder, images, parts, batch_size)
    detections = gathered(parts, images, detector.classes, settings.view)
    write_archive(out, detections, (read_part(part, "class_scores")[0] for part in parts))
    shutil.rmtree(store)
    say(f"{out}: wrote {len(detections):,} detections on {len(images):,} images")


def _run_missing(
    detector: Detector, folder: Path, images: Images, parts: Parts, batch_size: int
) -> None:
    def prepare(part: Path) -> list[Inputs]:
        """Only images of one size share a batch: padding would make one depend on the others."""
        batches = []
        for _, alike in groupby(parts[part], key=lambda position: tuple(images.sizes[position])):
            paths = [folder / images.file_names[position] for position in alike]
            batches += [paths[n : n + batch_size] for n in range(0, len(paths), batch_size)]
        return [detector.prepare(batch) for batch in batches]

    missing = [part for part in parts if not part.exists()]
    done = len(images) - sum(len(parts[part]) for part in missing)
    if done:
        say(f"resuming: {done:,} of {len(images):,} images are done")
    console = Console(stderr=True)
    bar = Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=console)
    with bar, ThreadPoolExecutor(1) as loader:
        task = bar.add_task("detecting", total=len(images), completed=done)
        ahead = [loader.submit(prepare, part) for part in missing[:1]]
        for number, part in enumerate(missing, 1):
            ahead += [loader.submit(prepare, later) for later in missing[number : number + 1]]
            results: list[Rows] = []
            for batch in ahead.pop(0).result():
                results += detector(batch)
                bar.update(task, completed=done + len(results))
            done += len(results)
            write_part(part, results)
