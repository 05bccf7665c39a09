# @package _global_
model:
  network:
    key: relation
    width: 64
    edge_width: 32
    neighbours: 6
    rounds: 1  # of messages between neighbours
    overlaps: true  # summaries of a box's overlaps
    scene: true  # how crowded, clear and close up the image is
    company: true  # each class's best score in the image
    usual_shapes: true  # how a box compares with the objects of its class
    calibration: true  # a curve and a slope for each class
  loss:
    key: matching  # see modules/matching.py
    box_weight: 8.0
    balance: 0.3
    class_prior: 2000.0
recipe:
  images_per_step: 64
  fewest_steps: 16
  learning_rate: 7e-3
  betas: [0.8, 0.9]  # a small set has too few steps for Adam's usual long memory
  gradient_clip: 0.3
  weight_decay: 0.05
  cut_share: 0.3
  most_rows: 100
