# @package _global_
# The heatmap paper's own loss: a class with no object in the image is never pushed down.
defaults:
  - override /model: heatmap_fcn
model:
  loss:
    absent_classes: false
