"""One experiment: train a network, test its best epoch, and report it as it is."""

import inspect
import math
from contextlib import ExitStack
from pathlib import Path

import torch
from pytorch_lightning import Trainer

from lightning_ctx.callbacks.checkpoints import Checkpoints, Trained, read_checkpoint
from lightning_ctx.callbacks.evaluation import Gathering
from lightning_ctx.callbacks.history import History
from lightning_ctx.callbacks.progress import ProgressBar
from lightning_ctx.core.errors import InputError, say
from lightning_ctx.core.settings import Config
from lightning_ctx.data.cache import digest
from lightning_ctx.data.datamodule import DetectionData
from lightning_ctx.modules import RescoringModule
from lightning_ctx.run.folder import RunFolder, Sweep, claimed_folder
from lightning_ctx.run.results import publish, repeat_results, tracking
from lightning_ctx.training.distributed import processes
from lightning_ctx.training.settings import run_settings
from lightning_ctx.training.trainer import build_trainer, train, untrained_module

MODEL_PACKAGES = ("lightning_ctx.networks.", "lightning_ctx.modules.")


def run_experiment(config: Config, sweep: Sweep | None = None) -> None:
    """Every process runs this. The first alone writes the run's folder."""
    settings = run_settings(config)
    trainer = build_trainer(config, validates=True)
    tested = None if settings.checkpoint is None else Path(settings.checkpoint).expanduser()
    if tested is not None and tested.is_dir():
        tested = RunFolder(tested).checkpoint
    checkpoint = None if tested is None else read_checkpoint(tested)
    data = DetectionData.from_settings(settings.data, settings.seed)
    assert data.val is not None and data.test is not None
    module = _working_module(config, data)
    trained = Trained.of(config, data, module.network)
    gathering = Gathering(data.val, data.test)
    history = History(gathering, settings.evaluator)
    if tested is not None and checkpoint is not None:
        trained.check_testable(tested, checkpoint, history.state_key, module.network)

    with ExitStack() as cleanup:
        folder, tracker = None, None
        if trainer.is_global_zero:
            inputs = digest(data.fingerprint(), [*_model_code(module), *filter(None, [tested])])
            folder = cleanup.enter_context(claimed_folder(config, inputs, sweep))
            if folder.metrics.exists():
                repeat_results(folder)
                folder = None
            else:
                tracker = cleanup.enter_context(tracking(config, folder, history))

        with processes(trainer, config):
            if (folder := trainer.strategy.broadcast(folder)) is None:
                return
            if checkpoint is None:
                again = "the same command" + (f" with out={sweep.folder}" if sweep else "")
                saver = Checkpoints(folder.checkpoint, settings.checkpoint_every, trained, again)
                callbacks = [gathering, history, saver, ProgressBar(f"Training {settings.name}")]
                module = train(config, trainer, data, callbacks, _resume_point(trainer, folder))
            else:
                history.load_state_dict(checkpoint["callbacks"][history.state_key])
            module.network.load_state_dict(trainer.strategy.broadcast(history.chosen_weights))
            trainer.callbacks = [gathering]  # type: ignore[attr-defined]
            trainer.test(module, datamodule=data, verbose=False)

        if tracker is not None:
            publish(config, folder, data, module.network, gathering.detections, history, tracker)


def _working_module(config: Config, data: DetectionData) -> RescoringModule:
    """The untrained module, tried on one image: torch is the judge of a layer's settings."""
    try:
        module = untrained_module(config, data)
        batch = data.one_image(module.network)
        with torch.no_grad():
            assert batch.targets is not None
            loss = float(module.eval().loss(module.network(batch), batch, batch.targets))
    except InputError:
        raise
    except (ArithmeticError, IndexError, RuntimeError, TypeError, ValueError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"the model does not work with these settings: {cause}") from error
    if not math.isfinite(loss):
        raise InputError(f"the model does not work with these settings: its loss is {loss}")
    return module


def _model_code(module: RescoringModule) -> list[Path]:
    """The files of this network and its loss. After an edit to one, a run is a new run."""
    owners = {inspect.getmodule(k) for part in (module, module.network) for k in type(part).__mro__}
    files = {
        Path(inspect.getfile(source))
        for owner in owners
        if owner and owner.__name__.startswith(MODEL_PACKAGES)
        for source in map(inspect.getmodule, vars(owner).values())
        if source and source.__name__.startswith(MODEL_PACKAGES)
    }
    return sorted(files)


def _resume_point(trainer: Trainer, folder: RunFolder) -> Path | None:
    path = trainer.strategy.broadcast(folder.checkpoint if folder.checkpoint.exists() else None)
    if path and trainer.is_global_zero:
        say(f"Continuing from {path}")
    return path
