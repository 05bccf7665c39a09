# @package _global_
model:
  network:
    key: heatmap_fcn
    grid: 64  # cells along each side of a map
    widths: [16, 32, 48, 64]  # channels after each halving
  loss:
    key: heatmap
    absent_classes: true  # also push down the classes that have no object in the image
recipe:
  epochs: 8
  images_per_step: 16
  weight_decay: 0.05
