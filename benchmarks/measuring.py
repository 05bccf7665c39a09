"""What the benchmarks share: measured commands, remembered results and Markdown tables."""

import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

WORK = Path(os.environ.get("LIGHTNING_CTX_BENCHMARKS", "runs/benchmarks"))


@dataclass
class Measured:
    seconds: float
    cpu_seconds: float
    megabytes: float
    output: str


def measure(arguments, threads=1):
    """Run Python with these arguments, start-up included."""
    environment = os.environ | dict.fromkeys(("OMP_NUM_THREADS", "RAYON_NUM_THREADS"), str(threads))
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        command = [sys.executable, *map(str, arguments)]
        process = subprocess.Popen(command, env=environment, stdout=output, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - start, status
        output.seek(0)
        errors.seek(0)
        if status:
            sys.exit(errors.read())
        cpu_seconds = usage.ru_utime + usage.ru_stime
        return Measured(seconds, cpu_seconds, usage.ru_maxrss / 1024, output.read())


def cli(*arguments, threads=1):
    return measure(["-m", "lightning_ctx", *arguments], threads)


def remembered(name, work):
    """`work(folder)`'s result, kept so that hours of training survive an interruption.

    Delete the benchmarks' folder to measure afresh.
    """
    folder = WORK / name
    record = folder / "result.json"
    if not record.exists():
        folder.mkdir(parents=True, exist_ok=True)
        print(f"measuring {name}", file=sys.stderr, flush=True)
        record.write_text(json.dumps(work(folder)))
    return json.loads(record.read_text())


def print_markdown(title, header, rows):
    print(f"\n{title}\n\n| {' | '.join(header)} |\n|---|{'--:|' * (len(header) - 1)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
