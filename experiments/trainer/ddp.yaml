# NCCL on GPUs, gloo on CPUs. Under torchrun or SLURM, devices is the processes on each node.
defaults:
  - default
strategy: ddp
devices: auto
num_nodes: 1
