"""The raster study: which features a network keeps to predict a target on a map."""
