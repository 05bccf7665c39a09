# @package _global_
# Thesis, table 4.6: (scores - mu) * sigma reads the detection alone.
defaults:
  - override /model: gated_mlp
model:
  network:
    branch: mu_sigma
