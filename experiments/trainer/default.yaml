# Arguments of Lightning's Trainer. docs/experiments.md lists those that +trainer.NAME=VALUE adds.
accelerator: auto  # CUDA where there is one, else the CPU
devices: 1
precision: 32-true  # or bf16-mixed, 16-mixed
