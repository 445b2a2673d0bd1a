"""The folds, which know nothing of Faust, and the Faust worker that hosts them."""
