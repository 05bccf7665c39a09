# NCCL on GPUs, gloo on CPUs. torchrun and SLURM give both counts; without them, every GPU is used.
defaults:
  - default
strategy: ddp
devices: ${oc.decode:${oc.env:LOCAL_WORLD_SIZE,${oc.env:SLURM_NTASKS_PER_NODE,auto}}}  # on each node
num_nodes: ${oc.decode:${oc.env:GROUP_WORLD_SIZE,${oc.env:SLURM_NNODES,"1"}}}
