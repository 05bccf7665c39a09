"""Make the LightningModule of an experiment: from its name, or from a whole config."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import asdict, fields
from typing import Any

import torch
from omegaconf import DictConfig, OmegaConf

from lightning_ctx.core.errors import InputError
from lightning_ctx.core.settings import Config
from lightning_ctx.data.datamodule import DetectionData
from lightning_ctx.data.loaders import Batching
from lightning_ctx.modules import MODULES, RescoringModule
from lightning_ctx.modules.optimization import build_optimizer, build_scheduler, with_betas
from lightning_ctx.networks.base import NETWORKS
from lightning_ctx.training.config import compose_unresolved, resolved
from lightning_ctx.training.settings import run_settings, with_members

GROUPS = ("model", "recipe", "optimizer", "scheduler")  # the config groups that a module reads
SECTIONS = ("model.network", "model.loss", "recipe", "optimizer", "scheduler")


def create_module(experiment: str, data: DetectionData, **overrides: Any) -> RescoringModule:
    """The untrained module of an experiment, made for this data.

    An override is a setting's own name, a group's choice, a dict for a section, or a dotted name.

    Example:
        module = create_module("gated_mlp", data, hidden=32, lr=1e-3, scheduler="constant", seed=1)
        module = create_module("relation", data, optimizer={"betas": [0.9, 0.99]})
    """
    choices = {k: v for k, v in overrides.items() if k in GROUPS and isinstance(v, str)}
    config = compose_unresolved(experiment, [f"{group}={name}" for group, name in choices.items()])
    settings = {name: value for name, value in overrides.items() if name not in choices}
    values = {_full_name(config, name): value for name, value in _flattened(settings)}
    for name, value in values.items():
        OmegaConf.update(config, name, value, force_add=True)
    return build_module(resolved(config, values), data)


def _flattened(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in settings.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _full_name(config: DictConfig, name: str) -> str:
    homes = [section for section in SECTIONS if name in OmegaConf.select(config, section)]
    candidates = [name, f"model.{name}", *(f"{section}.{name}" for section in homes)]
    for full_name in candidates:
        if full_name == "recipe.epochs":
            raise InputError("the Trainer sets the epochs: Trainer(max_epochs=...)")
        if full_name == "seed" or full_name.rpartition(".")[0] in SECTIONS:
            return full_name
    known = [key for section in SECTIONS for key in OmegaConf.select(config, section)]
    raise InputError(f"a module has no setting {name!r}; known: seed, {', '.join(known)}")


def build_module(config: Config, data: DetectionData) -> RescoringModule:
    """The untrained module that a config names, after a dry run on one image."""
    if fusion := data.linking.fusion:
        config = with_members(config, len(fusion.sources))
    if video := data.linking.video:
        config = with_members(config, len(video.steps), video.steps)
    settings = run_settings(config)
    network, loss = settings.model.network, dict(settings.model.loss)
    recipe, batching = asdict(settings.recipe), {field.name for field in fields(Batching)}
    reads_vectors = NETWORKS[network["key"]].reads_class_scores
    module = MODULES[loss.pop("key")](
        classes=asdict(data.classes),
        network=network,
        loss=loss,
        optimizer=with_betas(settings.optimizer, settings.recipe.betas),
        scheduler=settings.scheduler,
        batches={name: value for name, value in recipe.items() if name in batching},
        seed=settings.seed,
        class_scores=reads_vectors and data.train.source.has_class_scores,
        simulated=data.simulated,
        linking=asdict(data.linking),
        gradient_clip=settings.recipe.gradient_clip,
    )
    module.adapt(data.train.annotations)
    _dry_run(module, data)
    return module


def _dry_run(module: RescoringModule, data: DetectionData) -> None:
    """Fail before anything is written. An exception from a network keeps its traceback."""
    optimizer = build_optimizer(module.hparams["optimizer"], module.parameter_groups())
    build_scheduler(module.hparams["scheduler"], optimizer, steps=1)
    lengths = data.train.lengths(module.batching.top or module.batching.most_rows)
    first = lengths.nonzero()[0][:1]
    images, vectors = data.train.images[first], module.batching.class_scores
    with torch.no_grad():
        _, loss = module.eval().forward_with_loss(
            data.train.source.batch(images, lengths[first], vectors)
        )
    module.train()
    if not math.isfinite(loss):
        raise InputError(f"the model does not work with these settings: its loss is {float(loss)}")
