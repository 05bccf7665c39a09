# @package _global_
model:
  network:
    key: recurrent
    width: 256
    layers: 3
    head_width: 80
    shuffle: 0.75
  loss:
    key: regression
recipe:
  epochs: 6
  learning_rate: 1e-3
