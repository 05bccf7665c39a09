# @package _global_
model:
  network:
    key: mlp
    hidden: 64  # units in each hidden layer, besides one for each class
    dropout: ${recipe.dropout}
    regions: [spatial, scale]
    binary: false
    oracle: false
  loss:
    key: classification
recipe:
  epochs: 4
  images_per_step: 16
  learning_rate: 1e-3
  weight_decay: 0.05
  dropout: 0.3
