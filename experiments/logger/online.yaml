# W&B, live. Needs `wandb login` or WANDB_API_KEY.
defaults:
  - offline
mode: online
