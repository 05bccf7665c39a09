# @package _global_
# relation on rows linked across frames. Many frames show few scenes, which a network would learn
# by heart, so it reads nothing that tells cameras apart, and its weights decay faster.
defaults:
  - relation
model:
  network:
    position: false
    scene: false
    company: false
recipe:
  weight_decay: 0.5
