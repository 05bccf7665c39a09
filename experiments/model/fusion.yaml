# @package _global_
# relation on objects linked across sources. Their members say what messages would, at less cost,
# and what there is to learn holds for all classes, so little is spent on each.
defaults:
  - relation
model:
  network:
    rounds: 0
    company: false
    usual_shapes: false
    calibration: false
  loss:
    balance: 0.0
    class_prior: 3000.0
recipe:
  learning_rate: 1e-2
  betas: null
  gradient_clip: 0.0
