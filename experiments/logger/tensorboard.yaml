_target_: pytorch_lightning.loggers.TensorBoardLogger
name: tensorboard
version: ""  # one folder, also for a run that is continued
default_hp_metric: false
