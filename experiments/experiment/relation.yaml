# @package _global_
# Ours: messages between related boxes correct the detector's scores and boxes.
defaults:
  - override /model: relation
