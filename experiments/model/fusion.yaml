# @package _global_
# relation on objects linked across sources. Their members say what messages would, at less cost.
defaults:
  - relation
model:
  network:
    rounds: 0
  loss:
    class_prior: 3000.0
