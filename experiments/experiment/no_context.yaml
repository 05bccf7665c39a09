# @package _global_
# Control: relation with every input from other detections removed.
defaults:
  - override /model: relation
model:
  network:
    rounds: 0
    overlaps: false
    scene: false
    company: false
