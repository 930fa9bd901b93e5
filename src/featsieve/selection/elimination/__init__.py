"""The default selection: drop the weakest features, fold by fold, and choose where to stop."""
