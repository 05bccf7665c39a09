# @package _global_
# Thesis, table 4.1: the neighbours' true labels as context. An upper bound; it saves no model.
defaults:
  - override /model: mlp
model:
  network:
    oracle: true
