# How `fit` decides what to trust.
folds: null  # by default 3, or 2 from 1,000 unrelated images on
weights: [0.25, 0.5, 0.75, 1.0]  # of the network against the detector
resamples: 200
level: 0.9  # of the two-sided interval that must lie above zero
modest_weight: 0.5  # also the highest weight where frames of one video may lie in several folds
modest_level: 0.6  # in place of `level`, up to the modest weight; there a lower log loss counts too
cut: 0.25  # the model must do no harm to input cut at this score
