# @package _global_
# Thesis, table 4.5: a sigmoid and binary cross-entropy for each class.
defaults:
  - override /model: mlp
model:
  network:
    binary: true
