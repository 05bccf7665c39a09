# Any Lightning logger. Its save_dir is the run's folder.
_target_: pytorch_lightning.loggers.CSVLogger
name: csv
