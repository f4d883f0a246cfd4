"""Plots of an evaluation. Each draws on the axes given, or on a new figure, and returns them."""
