"""Networks, gates, the training loop, trees, and adapters that make any model a function."""
