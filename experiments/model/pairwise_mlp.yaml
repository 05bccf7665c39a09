# @package _global_
model:
  network:
    key: pairwise_mlp
    hidden: 64
    dropout: ${recipe.dropout}
  loss:
    key: classification
recipe:
  epochs: 8
  images_per_step: 8
  learning_rate: 1e-2
