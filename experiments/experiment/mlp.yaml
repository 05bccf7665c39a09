# @package _global_
# Thesis, equation 1.
defaults:
  - override /model: mlp
