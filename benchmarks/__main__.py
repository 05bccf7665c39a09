"""Print the tables of docs/results.md: python -m benchmarks [NAME ...]"""

import subprocess
import sys

BENCHMARKS = (
    *("accuracy", "guard", "ablation", "fusion", "recognition", "video", "stream", "refusals"),
    *("speed", "evaluation", "report", "reading", "commands", "synthetic", "thesis_tables"),
)

for name in sys.argv[1:] or BENCHMARKS:
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
