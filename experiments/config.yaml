defaults:
  - _self_
  - data: synthetic
  - model: relation
  - trainer: default
  - logger: offline
  - guard: default
  - experiment: relation
  - recipe: default
  - override hydra/job_logging: disabled
  - override hydra/hydra_logging: disabled

name: ${run_name:${hydra:runtime.choices.experiment}}
seed: 0  # of the weights and the batches; data.seed decides the splits
out: null  # the run's folder, or a sweep's; by default one under runs/
checkpoint: null  # a run's folder or its checkpoint, to test with no training
checkpoint_every: 1000  # steps between saves, besides the one after each epoch
evaluator: hotcoco  # or pycocotools

data:
  scenes: null  # how many synthetic scenes to draw
  annotations: null
  detections: null
  test_annotations: null  # without test files, test_share of the images is held out
  test_detections: null
  images: null  # what gives image sizes, for formats that lack them; a folder also gives pictures
  classes: null  # a file of class names, for formats that lack them
  group: null  # an image field or a file-name pattern; video_id by default
  detector: null  # the simulated detector's settings
  only_classes: null  # such as [person,car]
  most_images: null  # use a random part of the images
  seed: 0
  val_share: 0.15
  test_share: 0.2
  most_held_out: 5000  # images, for validation and for test
  flip: true  # mirror half of the training images; off where left and right matter
  cache: null  # a folder; by default $LIGHTNING_CTX_CACHE or ~/.cache/lightning-ctx

recipe:  # each model sets what suits it
  epochs: 12
  images_per_step: 32  # over all processes
  fewest_steps: 1  # an epoch; a small set then gets smaller batches
  learning_rate: 3e-3
  weight_decay: 0.0
  schedule: one_cycle  # or constant
  dropout: 0.0  # of the thesis's networks
  cut_share: 0.0  # of training images that lose the rows under a random score
  most_rows: 300  # of one image in training, for networks that score every row

report:
  resamples: 1000

hydra:
  help:
    header: "Run an experiment: [-m] experiment=NAME [key=value ...]. -m sweeps over lists, as in seed=0,1."
  output_subdir: null
  run:
    dir: .
  sweep:
    dir: ${sweep_folder:${out},${now:%Y%m%d-%H%M%S}}
    subdir: .
