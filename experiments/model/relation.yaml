# @package _global_
model:
  network:
    key: relation
    width: 64
    edge_width: 32
    neighbours: 8
    rounds: 1  # of messages between neighbours
    overlaps: true  # summaries of a box's overlaps
    scene: true  # how crowded, clear and close up the image is
    company: true  # each class's best score in the image
  loss:
    key: matching  # see modules/matching.py
    box_weight: 8.0
    balance: 0.3
    class_prior: 900.0
recipe:
  images_per_step: 64
  fewest_steps: 16
  learning_rate: 1e-2
  weight_decay: 0.05
  cut_share: 0.3
  most_rows: 100
