# @package _global_
# Thesis, table 4.5: only the three regions of scale.
defaults:
  - override /model: mlp
model:
  network:
    regions: [scale]
