# @package _global_
model:
  network:
    key: mlp
    hidden: 256
    dropout: ${recipe.dropout}
    regions: [spatial, scale]
    binary: false
    oracle: false
  loss:
    key: classification
recipe:
  epochs: 8
  images_per_step: 16
  weight_decay: 0.05
