"""The `fit` command: folds, the verdict, calibration and thresholds."""
