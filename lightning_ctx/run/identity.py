"""What makes two runs the same run, or two seeds of one variant."""

import inspect
from pathlib import Path

from lightning_ctx.core.data_settings import listed
from lightning_ctx.core.run_files import decisive_settings
from lightning_ctx.core.settings import Config
from lightning_ctx.data.cache import digest
from lightning_ctx.data.datamodule import DetectionData
from lightning_ctx.modules import RescoringModule

MODEL_PACKAGES = ("lightning_ctx.networks.", "lightning_ctx.modules.")


def run_identity(
    config: Config, data: DetectionData, module: RescoringModule, earlier: Path | None
) -> str:
    """A key for all that decides a run's figures: settings, data, code and a starting point."""
    sets = [split.source.key for split in (data.train, data.test) if split]
    trains = config["checkpoint"] is None
    files = [*_model_code(module), *filter(None, [earlier])]
    return digest([dict(decisive_settings(config)), sets, trains], files)


def train_fingerprint(data: DetectionData) -> str:
    return digest([split.fingerprint for split in (data.train, data.val) if split])


def variant_on_data(config: Config, data: DetectionData) -> str:
    """A name that only runs that differ in nothing but their seed have in common."""
    assert data.test is not None
    settings = {name: value for name, value in decisive_settings(config) if name != "seed"}
    key = digest([settings, train_fingerprint(data), data.test.fingerprint])
    return f"{config['name']} on {data_name(config)} ({key[:6]})"


def data_name(config: Config) -> str:
    data = config["data"]
    if data["annotations"] is None:
        return f"{data['scenes']:,} synthetic {'frames' if data['video'] else 'scenes'}"
    tested = data["test_detections"] or data["detections"]
    paths = listed(tested or data["test_annotations"] or data["annotations"])
    return " + ".join(Path(path).name for path in paths)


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
