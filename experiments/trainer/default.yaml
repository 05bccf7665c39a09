# Arguments of Lightning's Trainer. +trainer.NAME=VALUE adds any other.
max_epochs: ${recipe.epochs}
accelerator: auto  # CUDA where there is one, else the CPU
devices: 1
precision: 32-true  # or bf16-mixed, 16-mixed
