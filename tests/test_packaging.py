"""The package, installed outside the checkout. Its dependencies are this environment's."""

import ast
import json
import re
import shutil
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions

import pytest

from tests.run.jobs import ROOT, SMALL, figures, start, succeed

SOURCES = ("lightning_ctx", "experiments", "pyproject.toml", "README.md", ".gitignore")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Holds the working tree's package installed twice: from a wheel, and from a git URL."""
    folder = tmp_path_factory.mktemp("packaging")
    repository = folder / "repository"
    repository.mkdir()
    for name in SOURCES:
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, repository / name)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for arguments in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Copy"]):
        subprocess.run([*git, *arguments], cwd=repository, check=True, capture_output=True)
    succeed(start("-m", "build", "--no-isolation", "--outdir", "dist", repository, folder=folder))
    (wheel,) = folder.glob("dist/*.whl")
    install = ("-m", "pip", "install", "--no-deps", "--no-index", "--no-build-isolation")
    for target, source in (("wheel", wheel), ("git", f"git+{repository.as_uri()}")):
        succeed(start(*install, "--no-compile", "--target", target, source, folder=folder))
    return folder


def package_files(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc")
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def test_both_installs_hold_the_whole_package_and_its_configs(folder):
    source = folder / "repository"
    configs = {f"experiments/{k}": v for k, v in package_files(source / "experiments").items()}
    for target in ("wheel", "git"):
        installed = package_files(folder / target / "lightning_ctx")
        assert installed == package_files(source / "lightning_ctx") | configs
        assert not (folder / target / "experiments").exists()


def test_the_installed_command_runs_fits_and_rescores(folder, coco_files, monkeypatch):
    def command(*arguments):
        return succeed(start(folder / "wheel/bin/lightning-ctx", *arguments, folder=folder))

    monkeypatch.setenv("PYTHONPATH", str(folder / "wheel"))
    where = "from lightning_ctx.training.config import CONFIG_ROOT; print(CONFIG_ROOT)"
    assert str(folder / "wheel") in succeed(start("-c", where, folder=folder))

    command("run", "experiment=ablation_spatial", *SMALL, "logger=none", "out=run")
    assert figures(folder / "run")["rescored"]["AP"] > 0 and (folder / "run/report.html").exists()
    command("fit", *coco_files.options, "--out", "model", "--set", "recipe.epochs=2")
    files = (coco_files.detections, "--images", coco_files.annotations, "--out", "rescored.json")
    command("rescore", "model", *files)
    before, after = (json.loads(p.read_text()) for p in (files[0], folder / "rescored.json"))
    assert [row["bbox"] for row in after] == [row["bbox"] for row in before]


def test_the_dependencies_are_what_the_package_imports():
    pytest.importorskip("onnxscript")  # only installed packages tell which modules they hold
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [
        wanted for k, wanted in project["optional-dependencies"].items() if k not in ("dev", "test")
    ]
    requirements = [line for group in (project["dependencies"], *extras) for line in group]
    modules = set()
    for path in (ROOT / "lightning_ctx").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                modules |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                modules.add(node.module.partition(".")[0])
    modules -= {"lightning_ctx", *sys.stdlib_module_names}
    providers = packages_distributions()
    used = {providers[module][0].lower().replace("_", "-") for module in modules}
    required = {re.match(r"[\w-]+", line)[0].lower() for line in requirements}
    # Lightning, torch and transformers import these for us.
    assert used == required - {"lightning-ctx", "onnx", "tensorboard", "timm", "torchvision"}
