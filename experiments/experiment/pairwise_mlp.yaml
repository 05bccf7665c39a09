# @package _global_
# Thesis, equation 3.
defaults:
  - override /model: pairwise_mlp
