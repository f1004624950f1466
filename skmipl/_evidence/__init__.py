"""MIPLClassifier, our own method, whole. MIMLClassifier shares its screen and its stages.

Before any network, and without torch: ``screen`` finds the few instances of large bags that may
tell, from the ``cell_counts`` of a ``partition``, and ``survey`` does all that once for many folds.
Then the ``classifier`` trains its ``network`` under one of two ``losses``, in ``stages``.
"""
