# @package _global_
# Thesis, equation 2.
defaults:
  - override /model: gated_mlp
