"""Perturbation, response curves, reconstruction and correlation."""
