# No W&B; the plain files in the run's folder remain.
defaults:
  - offline
mode: disabled
