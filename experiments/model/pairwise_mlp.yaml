# @package _global_
model:
  network:
    key: pairwise_mlp
    hidden: 32  # units in each hidden layer, besides those of single classes
    layers: structured  # or plain; see networks/thesis_layers.py
    pooling: mean  # over the other detections; `sum` divides by 99 however many there are
    dropout: ${recipe.dropout}
  loss:
    key: classification
    anchor: ${recipe.anchor}
recipe:
  epochs: 4
  images_per_step: 8
  learning_rate: 3e-3
  anchor: 0.2
