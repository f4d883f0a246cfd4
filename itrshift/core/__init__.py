"""Shared ground: errors, array containers, standard errors, folds, seeds and threads."""
