"""Print the tables of docs/results.md: python -m benchmarks"""

from benchmarks import ablation, accuracy, commands, evaluation, speed

for benchmark in (accuracy, speed, evaluation, ablation, commands):
    benchmark.main()
