"""The elimination path, the threshold, the reasons, the published rule, and the selectors."""
