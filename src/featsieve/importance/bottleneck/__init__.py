"""Bottleneck reconstruction: a network has kept what can be rebuilt from its code."""
