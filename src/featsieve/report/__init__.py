"""A plain summary in; plots, HTML and text out."""
