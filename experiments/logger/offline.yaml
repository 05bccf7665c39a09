# W&B, written to the run's folder. `wandb sync` uploads it later.
mode: offline
project: lightning-ctx
entity: null
group: null  # the experiment's name by default
tags: []
