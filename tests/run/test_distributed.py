import signal
from functools import partial

import pytest
import torch
from pytorch_lightning import Callback

from lightning_ctx.training.distributed import processes
from lightning_ctx.training.trainer import build_trainer
from tests.run.jobs import (
    QUICK,
    ROOT,
    Job,
    figures,
    finish,
    loopback,
    run,
    run_on,
    signal_at,
    start,
    succeed,
    succeed_together,
    torchrun_variables,
)
from tests.training.steps import EXPERIMENTS, small_experiment

STEP = "lightning_ctx.callbacks.epoch_loss.EpochLoss.on_train_batch_end"

# run.py, which last of all counts gloo's threads: one that is left may abort Python's shutdown.
WATCHED_RUN = """
import atexit, pathlib

@atexit.register
def count_threads():
    names = [path.read_text() for path in pathlib.Path("/proc/self/task").glob("*/comm")]
    print("gloo threads at exit:", sum("gloo" in name for name in names))

from lightning_ctx.cli.run import main
main()
"""


def batches_of(images):
    from lightning_ctx.networks.base import NETWORKS

    for network in NETWORKS.values():
        network.images_at_once = images


# Of 16 test images: 6 batches, the last one short; or 1 batch, which leaves ranks without any.
@pytest.mark.parametrize(
    ("name", "images"), [("gated_mlp", 3), ("gated_mlp", 16), ("relation", 5)], ids=str
)
def test_a_checkpoint_gives_the_same_figures_on_any_number_of_processes(name, images, tmp_path):
    prepare = partial(batches_of, images)
    run(f"experiment={name}", f"out={tmp_path}/1", prepare=prepare).succeed()
    alone = figures(tmp_path / "1")
    assert alone["rescored"]["AP"] > 0 and alone["rescored"] != alone["baseline"]
    for world in (2, 3):
        overrides = (f"experiment={name}", f"checkpoint={tmp_path}/1", f"out={tmp_path}/{world}")
        finish(run_on(world, *overrides, prepare=prepare))
        assert figures(tmp_path / str(world)) == alone


class Gradients(Callback):
    def __init__(self):
        self.steps = []

    def on_train_start(self, trainer, module):
        module.network.eval()  # dropout draws differ between processes, as they should
        generator = torch.Generator().manual_seed(0)
        for weight in module.parameters():  # layers that start at zero would hide those before them
            weight.data += 0.02 * torch.randn(weight.shape, generator=generator)

    def on_before_optimizer_step(self, trainer, module, optimizer):
        self.steps.append(torch.cat([weight.grad.flatten() for weight in module.parameters()]))


def save_gradients(path, overrides):
    """Four steps of each experiment. The last image has a step to itself, so one rank gets none."""
    found = {}
    for name in EXPERIMENTS:
        recipe = ("recipe.epochs=1", "recipe.images_per_step=2", "recipe.learning_rate=0")
        config, module, data = small_experiment(
            name, "data.flip=true", "recipe.fewest_steps=1", *recipe, *overrides
        )
        trainer = build_trainer(config, [gradients := Gradients()])
        with processes(trainer, config):
            trainer.fit(module, data)
        found[name] = torch.stack(gradients.steps)
    torch.save(found, path)


@pytest.fixture(scope="module")
def gradients(tmp_path_factory):
    paths = [tmp_path_factory.mktemp("gradients") / "found.pt" for _ in range(3)]
    jobs = [Job(save_gradients, paths[0], [])]
    for path, variables in zip(paths[1:], torchrun_variables(2), strict=True):
        jobs.append(Job(save_gradients, path, ["trainer=ddp"], environment=variables))
    finish(jobs)
    return [torch.load(path) for path in paths]


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_a_step_on_two_processes_has_the_gradients_of_one(name, gradients):
    alone, first, second = (found[name] for found in gradients)
    assert len(alone) == 4 and (alone.norm(dim=1) > 0).all()
    assert torch.equal(first, second)
    assert ((first - alone).norm(dim=1) / alone.norm(dim=1)).max() < 1e-4


def test_a_signal_to_one_process_stops_all_and_the_run_continues(tmp_path):
    finish(run_on(2, f"out={tmp_path}/unbroken", "recipe.images_per_step=4"))
    command = ("trainer=ddp", f"out={tmp_path}/run", "recipe.images_per_step=4")
    preparations = (None, partial(signal_at, signal.SIGTERM, STEP, 17))
    jobs = [
        run(*command, prepare=prepare, environment=variables)
        for prepare, variables in zip(preparations, torchrun_variables(2), strict=True)
    ]
    assert [job.wait().status for job in jobs] == [128 + signal.SIGTERM] * 2
    assert "saved at step 20" in jobs[0].output
    assert "Continuing from" in finish(run_on(2, *command))
    assert figures(tmp_path / "run") == figures(tmp_path / "unbroken")


def test_slurm_gives_the_counts_and_one_process_builds_the_cache(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    common = loopback() | {"SLURM_JOB_ID": "1", "SLURM_JOB_NAME": "job", "SLURM_LOCALID": "0"}
    common |= {"SLURM_NTASKS": "2", "SLURM_NNODES": "2", "SLURM_NTASKS_PER_NODE": "1"}
    ranks = [dict.fromkeys(("SLURM_PROCID", "SLURM_NODEID"), rank) for rank in "01"]
    output = finish([run("trainer=ddp", "data.cache=c", environment=common | r) for r in ranks])
    assert output.count("Caching") == output.count("Report: ") == 1
    (folder,) = tmp_path.glob("runs/*")
    assert "num_nodes: 2" in (folder / "config.yaml").read_text()


def test_torchrun_without_ddp_is_refused():
    run(environment=torchrun_variables(2)[0]).fail("need trainer=ddp")


def test_a_sweep_under_ddp_gives_each_job_one_folder_and_one_wandb_run(tmp_path):
    jobs = ("experiment=ablation_spatial,gated_mlp", "trainer=ddp", "trainer.devices=2")
    output = succeed(start(ROOT / "run.py", "-m", *QUICK, "logger=offline", *jobs, folder=tmp_path))
    assert output.count("Report: ") == 2
    (sweep,) = tmp_path.glob("runs/*")
    folders = sorted(filter(lambda path: path.is_dir(), sweep.iterdir()))
    assert [folder.name.split("-")[0] for folder in folders] == ["ablation_spatial", "gated_mlp"]
    for folder in folders:
        assert len(list(folder.glob("wandb/offline-run-*"))) == 1
        assert (folder / "report.html").exists() and figures(folder)["rescored"]["AP"] > 0


def test_two_torchrun_nodes_train_one_run_as_one_process_would(tmp_path, monkeypatch):
    place = loopback()
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", place["GLOO_SOCKET_IFNAME"])
    launcher = ["-m", "torch.distributed.run", "--nnodes=2", "--nproc-per-node=1"]
    launcher += [f"--master-addr={place['MASTER_ADDR']}", f"--master-port={place['MASTER_PORT']}"]
    (tmp_path / "watched_run.py").write_text(WATCHED_RUN)
    command = ["watched_run.py", *QUICK, "trainer=ddp", "recipe.dropout=0"]
    nodes = [start(*launcher, f"--node-rank={n}", *command, folder=tmp_path) for n in (0, 1)]
    outputs = succeed_together(*nodes)
    assert [output.count("Report: ") for output in outputs] == [1, 0]
    assert all("gloo threads at exit: 0" in output for output in outputs), "\n".join(outputs)
    (folder,) = tmp_path.glob("runs/*")
    run("recipe.dropout=0", f"out={tmp_path}/alone").succeed()
    weights = [
        torch.load(each / "checkpoints/last.ckpt", weights_only=True)["state_dict"]
        for each in (folder, tmp_path / "alone")
    ]
    torch.testing.assert_close(*weights, atol=1e-3, rtol=0)
