defaults:
  - default
accelerator: cpu
