"""The Faust worker, which hosts the folds."""
