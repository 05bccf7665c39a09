defaults:
  - default
accelerator: gpu
