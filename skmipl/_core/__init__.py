"""The public methods of every estimator, written once, and the label parser."""
