"""Print the tables of docs/results.md, and draw its charts: python -m benchmarks [NAME ...]"""

import subprocess
import sys

BENCHMARKS = (
    *("gains", "accuracy", "guard", "ablation", "fusion", "recognition", "video", "stream"),
    *("speed", "evaluation", "report", "reading", "commands", "refusals", "detect"),
    *("synthetic", "thesis_tables", "duplicates", "learning", "scale"),
)

# One that fails, such as `detect` without its extra, does not keep the others from running.
names = sys.argv[1:] or BENCHMARKS
failed = [name for name in names if subprocess.call([sys.executable, "-m", f"benchmarks.{name}"])]
if failed:
    sys.exit(f"failed: {', '.join(failed)}")
