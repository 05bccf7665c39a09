# @package _global_
model:
  network:
    key: pairwise_mlp
    hidden: 32  # units in each hidden layer, besides one for each class
    pooling: mean  # over the other detections; `sum` divides by 99 however many there are
    dropout: ${recipe.dropout}
  loss:
    key: classification
recipe:
  epochs: 4
  images_per_step: 8
  learning_rate: 3e-3
