defaults:
  - data_and_recipe  # their defaults, from core/data_settings.py and core/recipe.py
  - _self_
  - data: synthetic
  - model: relation
  - trainer: default
  - optimizer: adamw
  - scheduler: default
  - callbacks: none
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
ckpt_path: null  # the same, to train on from in a new run
checkpoint_every: 1000  # steps between saves, besides the one after each epoch
evaluator: hotcoco  # or pycocotools
threshold: 0.25  # the score at which precision, recall, F1 and false alarms are given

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
