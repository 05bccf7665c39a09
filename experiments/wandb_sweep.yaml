# A W&B sweep, not a Hydra config: wandb sweep experiments/wandb_sweep.yaml
# Each parameter becomes an override of run.py. Add yours to `command`, such as data=files.
name: relation-recipe
project: lightning-ctx
program: run.py
method: bayes
run_cap: 30
metric:
  name: val/AP  # at the chosen checkpoint; the test images play no part in the search
  goal: maximize
parameters:
  recipe.learning_rate:
    distribution: log_uniform_values
    min: 0.0003
    max: 0.01
  recipe.weight_decay:
    values: [0.0, 0.01, 0.1]
  recipe.epochs:
    values: [6, 12, 24]
command:
  - ${env}
  - ${interpreter}
  - ${program}
  - experiment=relation
  - logger=online
  - ${args_no_hyphens}
