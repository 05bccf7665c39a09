# @package _global_
model:
  network:
    key: mlp
    hidden: 64  # units in each hidden layer, besides those of single classes
    layers: structured  # or plain; see networks/thesis_layers.py
    dropout: ${recipe.dropout}
    regions: [spatial, scale]
    binary: false
    oracle: false
  loss:
    key: classification
    anchor: ${recipe.anchor}
recipe:
  epochs: 4
  images_per_step: 16
  learning_rate: 5e-3
  weight_decay: 0.05
  dropout: 0.3
  anchor: 0.2
