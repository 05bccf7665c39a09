name: ReduceLROnPlateau
monitor: val/AP
mode: max
patience: 2
