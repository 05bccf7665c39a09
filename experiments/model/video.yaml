# @package _global_
# relation on rows linked across frames. Frames repeat each other, so the weights decay faster.
defaults:
  - relation
recipe:
  weight_decay: 0.5
