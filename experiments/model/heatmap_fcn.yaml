# @package _global_
model:
  network:
    key: heatmap_fcn
    grid: 64  # cells along each side of a map
    widths: [24, 32, 32]  # channels after each halving
    flatten_scores: 1.0  # in training, an image's scores get a random power from 1 - this to 1
  loss:
    key: heatmap
    absent_classes: true  # also push down the classes that have no object in the image
recipe:
  epochs: 5
  images_per_step: 8
  learning_rate: 4e-3
  weight_decay: 0.05
