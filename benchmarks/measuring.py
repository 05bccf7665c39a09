"""What the benchmarks share: measured commands, remembered results and Markdown tables."""

import hashlib
import json
import os
import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from importlib.metadata import distributions
from pathlib import Path

import numpy as np

WORK = Path(os.environ.get("LIGHTNING_CTX_BENCHMARKS", "runs/benchmarks"))

# Linux starts a child's peak memory at its parent's, so the parent has to be a small one.
STOPWATCH = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.call(sys.argv[1:])
seconds, used = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
print("\\n", seconds, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024, file=sys.stderr)
sys.exit(status)
"""


@dataclass
class Measured:
    seconds: float
    cpu_seconds: float
    megabytes: float
    output: str


def measure(arguments, threads=1):
    """Run Python with these arguments, start-up included."""
    environment = os.environ | dict.fromkeys(("OMP_NUM_THREADS", "RAYON_NUM_THREADS"), str(threads))
    command = [sys.executable, "-c", STOPWATCH, sys.executable, *map(str, arguments)]
    process = subprocess.run(command, env=environment, capture_output=True, text=True)
    if process.returncode:
        sys.exit(process.stderr)
    return Measured(*map(float, process.stderr.splitlines()[-1].split()), process.stdout)


def cli(*arguments, threads=1):
    return measure(["-m", "lightning_ctx", *arguments], threads)


@cache
def code_digest():
    """Of the package, its configs, the benchmarks and the installed libraries' versions."""
    root, digest = Path(__file__).parents[1], hashlib.sha256()
    for folder in ("lightning_ctx", "experiments", "benchmarks"):
        for path in sorted((root / folder).rglob("*")):
            if path.suffix in (".py", ".yaml", ".html", ".css"):
                digest.update(path.relative_to(root).as_posix().encode() + path.read_bytes())
    libraries = {f"{each.name} {each.version}" for each in distributions()}
    digest.update(" ".join(sorted(libraries)).encode())
    return digest.hexdigest()[:12]


def remembered(name, work):
    """`work(folder)`'s result, kept so that hours of training survive an interruption.

    It is kept under a digest of the code, so that any change to that has it measured afresh.
    """
    folder = WORK / code_digest() / name
    record = folder / "result.json"
    if not record.exists():
        folder.mkdir(parents=True, exist_ok=True)
        print(f"measuring {name}", file=sys.stderr, flush=True)
        record.write_text(json.dumps(work(folder)))
    return json.loads(record.read_text())


def spread(values, form="+.2f"):
    """The mean, with the standard deviation where there are several."""
    deviation = f" ± {np.std(values, ddof=1):{form.lstrip('+')}}" if len(values) > 1 else ""
    return f"{np.mean(values):{form}}{deviation}"


def print_markdown(title, header, rows):
    print(f"\n{title}\n\n| {' | '.join(header)} |\n|---|{'--:|' * (len(header) - 1)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
