# @package _global_
# Thesis, table 4.5: only the six spatial regions.
defaults:
  - override /model: mlp
model:
  network:
    regions: [spatial]
