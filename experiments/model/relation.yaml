# @package _global_
model:
  network:
    key: relation
    width: 64
    edge_width: 32
    neighbours: 8
    rounds: 1  # of messages between neighbours
    overlaps: true  # summaries of a box's overlaps
    scene: true  # each class's best score in the image
    class_dropout: 0.2
    scene_dropout: 0.0
  loss:
    key: matching
    box_weight: 8.0
    balance: 0.5  # 0 weighs every object alike, 1 every class
recipe:
  weight_decay: 0.05
  cut_share: 0.3
