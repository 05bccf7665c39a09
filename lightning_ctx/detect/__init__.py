"""Run a Hugging Face detector over a folder of images, keeping each box's full class vector."""

import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import astuple, dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import torch
import xxhash
from PIL import ImageOps
from PIL.Image import Resampling
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from torch.nn.functional import interpolate

from lightning_ctx.core.detections import Array, Classes, Detections, Images
from lightning_ctx.core.errors import InputError, say
from lightning_ctx.core.outputs import atomic
from lightning_ctx.formats import pictures, write_archive
from lightning_ctx.formats.join.classes import COCO_IDS
from lightning_ctx.formats.join.images import to_images, with_sizes
from lightning_ctx.formats.yolo import from_centres

IMAGES_IN_A_PART = 8  # what an interruption can cost, unless a batch is larger

# DETR's checkpoints name a timm backbone, and timm needs torchvision. The same ResNet is built
# into transformers under other names: (kind of block, depths, widths), and the renaming.
_RESNETS = {
    "resnet18": ("basic", [2, 2, 2, 2], [64, 128, 256, 512]),
    "resnet50": ("bottleneck", [3, 4, 6, 3], [256, 512, 1024, 2048]),
    "resnet101": ("bottleneck", [3, 4, 23, 3], [256, 512, 1024, 2048]),
}
_IN_BLOCK = {f"conv{n + 1}": f"layer.{n}.convolution" for n in range(3)}
_IN_BLOCK |= {f"bn{n + 1}": f"layer.{n}.normalization" for n in range(3)}
_IN_BLOCK |= {r"downsample\.0": "shortcut.convolution", r"downsample\.1": "shortcut.normalization"}
_RENAMING = {
    r"\.model\.conv1\.": ".model.embedder.embedder.convolution.",
    r"\.model\.bn1\.": ".model.embedder.embedder.normalization.",
    **{rf"\.layer{n + 1}\.": f".encoder.stages.{n}.layers." for n in range(4)},
    **{rf"\.{old}\.": f".{new}." for old, new in _IN_BLOCK.items()},
}


@dataclass(frozen=True)
class Settings:
    """All that decides the result, besides the weights and the images."""

    short_side: int | None = None  # None: as the model was trained
    long_side: int | None = None
    min_score: float = 0.002
    max_detections: int = 100


class Detector:
    """A model that predicts a set of boxes, as the DETR family does."""

    def __init__(self, name: str, settings: Settings, device: str | None = None) -> None:
        self.settings = settings
        self.processor, self.model = _load(name)
        self.size = _size(self.processor, settings)
        try:
            self.model.to(device or torch.accelerator.current_accelerator(True) or "cpu")
        except (RuntimeError, AssertionError) as error:
            raise InputError(f"cannot use the device {device!r}: {error}") from None
        names = self.model.config.id2label
        # COCO models have an output for each id up to 90, and eleven were never trained.
        coco = len(names) == 91 and (names[1], names[90]) == ("person", "toothbrush")
        ids = COCO_IDS if coco else tuple(id for id in sorted(names) if names[id] != "N/A")
        self.classes = Classes(ids, tuple(names[id] for id in ids), (None,) * len(ids))

    def fingerprint(self) -> str:
        digest = xxhash.xxh3_128(f"{astuple(self.settings)} {self.processor.to_dict()}".encode())
        for tensor in self.model.state_dict().values():
            digest.update(tensor.cpu().numpy().tobytes())
        return digest.hexdigest()

    def prepare(self, paths: list[Path]) -> torch.Tensor:
        """(B, 3, H, W) from pictures of one size.

        This is the arithmetic of transformers' default processor, which needs torchvision. Its
        Pillow stand-in rounds otherwise, moving weak boxes by pixels, so it gives only the size.
        """
        upright, processor = [], self.processor
        for path in paths:
            with pictures.opened(path) as picture:
                upright.append(ImageOps.exif_transpose(picture).convert("RGB"))
        try:
            probe = processor(images=upright[:1], size=self.size, do_normalize=False)
        except ValueError as error:
            raise InputError(f"{paths[0]}: cannot be resized for the model ({error})") from None
        pixels = torch.from_numpy(np.array(upright)).permute(0, 3, 1, 2)
        mode = "bicubic" if processor.resample == Resampling.BICUBIC else "bilinear"
        pixels = interpolate(pixels, probe["pixel_values"][0].shape[-2:], mode=mode, antialias=True)
        mean, spread = (
            (processor.image_mean, processor.image_std) if processor.do_normalize else (0, 1)
        )
        scale = 1 / processor.rescale_factor if processor.do_rescale else 1
        mean, spread = (torch.tensor(value).reshape(-1, 1, 1) * scale for value in (mean, spread))
        return (pixels.float().contiguous() - mean) / spread

    @torch.inference_mode()
    def __call__(self, pixels: torch.Tensor) -> Iterator[tuple[Array, Array]]:
        """For each image, best first: (N, 4) xywh in shares of its size, and (N, C) scores."""
        output = self.model(pixel_values=pixels.to(self.model.device))
        has_background = output.logits.shape[-1] > self.model.config.num_labels
        scores = output.logits.softmax(-1) if has_background else output.logits.sigmoid()
        scores = scores[..., list(self.classes.ids)].cpu().numpy()  # (B, queries, C)
        for boxes, vectors in zip(output.pred_boxes.cpu().numpy(), scores, strict=True):
            best = vectors.max(axis=1)
            rows = np.argsort(-best, kind="stable")[: self.settings.max_detections]
            rows = rows[best[rows] >= self.settings.min_score]
            yield from_centres(boxes[rows].astype(np.float64)), vectors[rows]


def _load(name: str) -> tuple[Any, Any]:
    try:
        import transformers as hub
    except ImportError:
        raise InputError("detect needs its extra: pip install 'lightning-ctx[detect]'") from None
    hub.logging.set_verbosity_error()
    hub.logging.disable_progress_bar()
    try:
        config = hub.AutoConfig.from_pretrained(name, trust_remote_code=False)
        renaming = None
        backbone = getattr(config, "backbone_config", None)
        resnet = _RESNETS.get(getattr(backbone, "backbone", ""))
        if backbone and resnet and not backbone.output_stride:
            config.backbone_config = hub.ResNetConfig.from_dict(
                dict(zip(("layer_type", "depths", "hidden_sizes"), resnet, strict=True))
                | {"out_indices": list(backbone.out_indices)}
            )
            renaming = _RENAMING
        model, report = hub.AutoModelForObjectDetection.from_pretrained(
            name,
            config=config,
            key_mapping=renaming,
            dtype=torch.float32,
            use_safetensors=True,
            trust_remote_code=False,
            output_loading_info=True,
        )
        processor = hub.AutoImageProcessor.from_pretrained(
            name, backend="pil", trust_remote_code=False
        )
    except (OSError, ValueError, ImportError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"{name}: cannot be loaded as an object detector: {cause}") from None
    if missing := sorted(report["missing_keys"]):
        raise InputError(f"{name}: lacks {len(missing)} weights, such as {missing[0]}")
    if getattr(processor, "do_pad", False) and getattr(processor, "pad_size", None):
        raise InputError(f"{name}: pads images to a fixed size, which detect does not support")
    return processor, model.eval()


def _size(processor: Any, settings: Settings) -> dict[str, int]:
    size = {key: value for key, value in dict(processor.size).items() if value}
    if not (settings.short_side or settings.long_side):
        return size
    if "shortest_edge" not in size:
        raise InputError(f"this model takes images of one size, {size}: leave out the sides")
    asked = {"shortest_edge": settings.short_side, "longest_edge": settings.long_side}
    return size | {key: value for key, value in asked.items() if value}


def detect_folder(
    folder: Path, model: str, out: Path, settings: Settings, batch_size: int, device: str | None
) -> None:
    """Write an archive for every image under `folder`, resuming from parts saved beside `out`."""
    if out.suffix.lower() != ".npz" or out.is_dir():
        raise InputError(f"{out}: the output is an archive, so name an .npz file")
    found = pictures.picture_files(folder)
    if not found:
        raise InputError(f"{folder}: holds no images")
    images, _ = to_images(folder, with_sizes(folder, pictures.entries(found, folder), []))
    detector = Detector(model, settings, device)

    # Only images of one size share a batch: padding would make a result depend on its neighbours.
    order, step = np.lexsort(images.sizes.T), max(IMAGES_IN_A_PART, batch_size)
    store, fingerprint = out.with_name(f".{out.name}.parts"), detector.fingerprint()
    parts: dict[Path, Array] = {}
    for positions in np.split(order, range(step, len(order), step)):
        stamps = [(name, (folder / name).stat()) for name in images.file_names[positions].tolist()]
        key = repr([fingerprint, *((name, s.st_size, s.st_mtime_ns) for name, s in stamps)])
        parts[store / f"{xxhash.xxh3_128_hexdigest(key.encode())}.npz"] = positions

    _run_missing(detector, folder, images, parts, batch_size)
    detections = _gathered(parts, images, detector.classes)
    write_archive(out, detections, (_read_part(part, "class_scores")[0] for part in parts))
    shutil.rmtree(store)
    say(f"{out}: wrote {len(detections):,} detections on {len(images):,} images")


def _run_missing(
    detector: Detector, folder: Path, images: Images, parts: dict[Path, Array], batch_size: int
) -> None:
    def prepare(part: Path) -> list[torch.Tensor]:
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
            results: list[tuple[Array, Array]] = []
            for batch in ahead.pop(0).result():
                results += detector(batch)
                bar.update(task, completed=done + len(results))
            done += len(results)
            _write_part(part, results)


def _write_part(part: Path, results: list[tuple[Array, Array]]) -> None:
    boxes, vectors = (np.concatenate(column) for column in zip(*results, strict=True))
    with atomic(part) as draft:
        np.savez(
            draft,
            counts=[len(rows) for rows, _ in results],
            boxes=boxes,
            label=vectors.argmax(axis=1),
            scores=vectors.max(axis=1).astype(np.float64),
            class_scores=vectors.astype(np.float16),
        )


def _read_part(part: Path, *names: str) -> list[Array]:
    with np.load(part) as arrays:
        return [arrays[name] for name in names]


def _gathered(parts: dict[Path, Array], images: Images, classes: Classes) -> Detections:
    """Every part's rows, without the class vectors: those go from disk to disk."""
    columns = [_read_part(part, "counts", "boxes", "label", "scores") for part in parts]
    counts, boxes, label, scores = map(np.concatenate, zip(*columns, strict=True))
    image = np.repeat(np.concatenate(list(parts.values())), counts)
    return Detections(
        images, classes, image, label, boxes * np.tile(images.sizes[image], 2), scores
    )
