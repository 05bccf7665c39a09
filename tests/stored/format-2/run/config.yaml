# run f9ae63b50bce43cc93e6379048bf6176
data:
  scenes: null
  annotations: annotations.json
  detections: detections.npz
  test_annotations: null
  test_detections: null
  images: null
  classes: null
  group: null
  detector: null
  sources: null
  video: false
  live: false
  only_classes: null
  most_images: null
  seed: 0
  val_share: 0.15
  test_share: 0.2
  most_held_out: 5000
  flip: true
  cache: null
  cache_gigabytes: 10.0
recipe:
  epochs: 3
  learning_rate: 0.007
  weight_decay: 0.05
  betas:
  - 0.8
  - 0.9
  gradient_clip: 0.3
  schedule: one_cycle
  dropout: 0.0
  anchor: 0.0
  images_per_step: 64
  fewest_steps: 16
  cut_share: 0.3
  most_rows: 100
name: relation
seed: 0
out: run
checkpoint: null
ckpt_path: null
checkpoint_every: 1000
evaluator: hotcoco
threshold: 0.25
report:
  resamples: 100
model:
  network:
    key: relation
    width: 8
    edge_width: 4
    neighbours: 4
    rounds: 1
    overlaps: true
    scene: true
    company: true
    usual_shapes: true
    calibration: true
  loss:
    key: matching
    box_weight: 8.0
    balance: 0.3
    class_prior: 2000.0
trainer:
  max_epochs: 3
  accelerator: auto
  devices: 1
  precision: 32-true
optimizer:
  name: AdamW
  lr: 0.007
  weight_decay: 0.05
scheduler:
  name: one_cycle
callbacks: {}
logger:
  mode: disabled
  project: lightning-ctx
  entity: null
  group: null
  tags: []
guard:
  folds: 3
  groups_for_two_folds: 1000
  weights:
  - 0.25
  - 0.5
  - 0.75
  - 1.0
  resamples: 200
  level: 0.9
  modest_weight: 0.5
  modest_level: 0.6
  cut: 0.25
