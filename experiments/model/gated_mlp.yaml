# @package _global_
defaults:
  - mlp
model:
  network:
    key: gated_mlp
    branch: mlp  # what reads the detection alone
