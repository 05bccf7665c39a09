"""Real processes that start at once: forks of a server that has done the slow imports."""

import itertools
import json
import multiprocessing
import os
import pkgutil
import resource
import socket
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from pathlib import Path

ROOT = Path(__file__).parents[2]
# 16 test images, 10 for validation, and 54 for training in four steps an epoch.
SMALL = ("data.scenes=80", "recipe.epochs=2", "recipe.images_per_step=16", "report.resamples=100")
QUICK = (*SMALL, "experiment=gated_mlp", "trainer.accelerator=cpu", "logger=none")
PATIENCE = 300  # seconds, after which a process counts as hung

FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(
    [
        "lightning_ctx.cli.run",
        "lightning_ctx.run.experiment",
        "lightning_ctx.run.tracking.wandb_run",
        "torch._dynamo",
    ]
)


class Job:
    """`function(*arguments)` in a process of its own. `wait` gives its `status` and `output`."""

    def __init__(self, function, *arguments, environment=None):
        self.log = tempfile.NamedTemporaryFile("r")  # noqa: SIM115
        environment = os.environ | (environment or {})
        setting = (self.log.name, environment, function, arguments)
        self.process = FORKS.Process(target=_enter, args=setting, daemon=True)
        self.process.start()

    def wait(self):
        self.process.join(PATIENCE)
        self.process.kill()
        self.status = self.process.exitcode
        with self.log:
            self.output = self.log.read()
        return self

    def succeed(self):
        assert self.wait().status == 0, self.output
        return self

    def fail(self, message):
        assert self.wait().status == 1, self.output
        assert "Traceback" not in self.output
        assert self.output.splitlines()[-1].startswith("error: "), self.output
        assert message in self.output.splitlines()[-1]
        return self


def finish(jobs):
    """The outputs of jobs that work together. If one fails, all are shown."""
    output = "".join(job.wait().output for job in jobs)
    assert [job.status for job in jobs] == [0] * len(jobs), output
    return output


def _enter(log, environment, function, arguments):
    os.environ.clear()
    os.environ.update(environment)
    with Path(log).open("a") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    function(*arguments)


def command_line(overrides, prepare=None):
    """What run.py does. The report takes most of a small run's time, and only W&B needs it."""
    from lightning_ctx import report
    from lightning_ctx.cli.run import main
    from lightning_ctx.run import results

    if not {"logger=offline", "logger=online"} & set(overrides):
        report.write_report = results.write_details = lambda *_, **__: None
    if prepare:
        prepare()
    sys.argv = ["run.py", *map(str, overrides)]
    main()


def run(*overrides, prepare=None, environment=None):
    """A small experiment, started. `prepare` is called first, in its process."""
    return Job(command_line, (*QUICK, *overrides), prepare, environment=environment)


def start(*arguments, folder):
    """A fresh interpreter, for what a fork cannot show."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen([sys.executable, *map(str, arguments)], cwd=folder, **pipes)


def succeed(process):
    return succeed_together(process)[0]


def succeed_together(*processes):
    """Each one's output. If one fails or hangs, all are stopped and all outputs are shown."""
    with ThreadPoolExecutor(len(processes)) as readers:
        reading = {readers.submit(process.communicate): process for process in processes}
        with suppress(TimeoutError):
            for done in as_completed(reading, PATIENCE):
                if reading[done].returncode:
                    break
        for process in processes:
            process.terminate()
    outputs = [done.result()[0] for done in reading]
    shown = [f"status {p.returncode}:\n{text}" for p, text in zip(processes, outputs, strict=True)]
    assert not any(process.returncode for process in processes), "\n".join(shown)
    return outputs


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def torchrun_variables(world):
    """For each process, the variables that torchrun would set."""
    common = loopback() | {"TORCHELASTIC_RUN_ID": "test", "GROUP_RANK": "0"}
    common |= dict.fromkeys(("WORLD_SIZE", "LOCAL_WORLD_SIZE"), str(world))
    return [common | dict.fromkeys(("RANK", "LOCAL_RANK"), str(rank)) for rank in range(world)]


def loopback():
    interface = "lo" if sys.platform == "linux" else "lo0"
    port = str(free_port())
    return {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port, "GLOO_SOCKET_IFNAME": interface}


def run_on(world, *overrides, **options):
    """The same experiment, started on this many processes."""
    if world == 1:
        return [run(*overrides, **options)]
    places = torchrun_variables(world)
    return [run("trainer=ddp", *overrides, **options, environment=each) for each in places]


def figures(folder):
    metrics = json.loads((folder / "metrics.json").read_text())
    return {name: row for name, row in metrics.items() if isinstance(row, dict)}


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def signal_at(number, target, call):
    """Have this process signal itself just before the given call of a function, counted from 1."""
    owner, _, name = target.rpartition(".")
    function, calls = pkgutil.resolve_name(target), itertools.count(1)

    def signalling(*arguments, **options):
        if next(calls) == call:
            os.kill(os.getpid(), number)
        return function(*arguments, **options)

    setattr(pkgutil.resolve_name(owner), name, signalling)


def limit_file_size(size):
    """Writes fail part of the way through, as they do on a full disk."""
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))
