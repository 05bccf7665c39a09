name: StepLR
step_size: 4  # epochs
gamma: 0.1
