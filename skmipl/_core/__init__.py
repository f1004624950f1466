"""The public methods of every estimator, written once, and the judge of folds."""
