"""Perturbation: a model leans on the features whose shuffling costs it most."""
