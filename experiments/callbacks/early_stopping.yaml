early_stopping:
  _target_: pytorch_lightning.callbacks.EarlyStopping
  monitor: val/AP
  mode: max
  patience: 3
