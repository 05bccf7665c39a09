# How `fit` decides what to trust.
folds: 3
weights: [0.25, 0.5, 0.75, 1.0]  # of the network against the detector
resamples: 200
level: 0.9  # of the two-sided interval that must lie above zero
cut: 0.25  # the model must do no harm to input cut at this score
