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
    usual_shapes: false
    calibration: false
    neighbours: 8
  loss:
    class_prior: 900.0
recipe:
  learning_rate: 1e-2
  betas: null
  gradient_clip: 0.0
  weight_decay: 0.5
