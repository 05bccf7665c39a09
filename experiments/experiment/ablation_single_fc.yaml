# @package _global_
# Thesis, table 4.6: one linear layer reads the detection alone.
defaults:
  - override /model: gated_mlp
model:
  network:
    branch: single_fc
